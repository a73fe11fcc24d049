// Turns the part of a GraphDef that some tensors need into a source model, with calls inlined and control flow as
// regions. A node becomes "tf.NAME", with a region for each function that its attributes name, in their order.
//
// A tensor's path is "node:0", after the names of the calls around it. A call that TensorFlow named itself, such as
// "StatefulPartitionedCall", is left out unless the path is then taken. A cut may also spell out every call.
#pragma once

#include "frontends/tensorflow/import/body.h"
#include "frontends/tensorflow/import/resources.h"
#include "recipes/source_paths.h"
#include "support/inlined_size.h"

namespace tensorferry::tf {

class Importer {
 public:
  /// Without `paths`, values get none.
  Importer(const GraphDef& graph, const Body& top, Model& model, Resources& resources, SourcePaths* paths = nullptr);
  Importer(const Importer&) = delete;
  Importer& operator=(const Importer&) = delete;
  ~Importer();

  /// Gives a tensor of the top graph this value, so that its node is not needed for it.
  void feed(Edge edge, Value value);
  /// Gives a tensor of the top graph a value of its own with this name, where a later pass can cut the graph.
  void label(Edge edge, std::string name);
  /// Imports all that the edge depends on. Null for a control edge.
  Value fetch(Edge edge);

 private:
  struct Scope;
  using RegionBody = std::function<Values(Graph& region)>;

  Value fetch(Scope& scope, Edge edge);
  void require(Scope& scope, int root);
  std::vector<int> dependencies(const Scope& scope, int node) const;
  void import(Scope& scope, int node);
  OriginPtr origin_of(const Scope& scope, int node);
  void define(Scope& scope, int node, const OriginPtr& origin, Values outputs);
  Value with_path(const Scope& scope, Edge edge, Value value, std::string path, const OriginPtr& origin);
  Value cut_point(const Scope& scope, Edge edge, Value value, std::string path, const OriginPtr& origin);
  Values import_node(Scope& scope, int node, Site& site);
  Values import_plain(Scope& scope, const NodeDef& def, Site& site);
  void import_construct(Scope& scope, int node, const OriginPtr& origin);

  void count_call(const std::string& name);
  Values call(const Scope& caller, const std::string& function, const Site& site, Graph& graph,
              const Values& arguments);
  Values add_branches(const Site& site, std::string_view op, Value selector, const std::vector<RegionBody>& branches);
  using LoopRegion = std::function<Values(Graph& region, const Values& carried)>;
  Values add_loop(const Site& site, const LoopRegion& condition, const LoopRegion& body);
  Value truth_of(const Site& site, Graph& graph, Value value);

  const GraphDef& graph_;
  Model& model_;
  Resources& resources_;
  SourcePaths* paths_;
  std::unique_ptr<Scope> top_;
  std::map<Edge, Value> feeds_;
  std::map<Edge, std::string> labels_;
  std::map<std::string, Body> bodies_;
  Strings call_stack_;
  InlinedSize<const FunctionDef*> inlined_;
};

}  // namespace tensorferry::tf
