#include "convert/pipeline.h"

#include <chrono>
#include <cstdlib>

#include "convert/formats.h"
#include "convert/obstacles.h"
#include "frontends/onnx/reader.h"
#include "ir/text_form.h"
#include "ir/verifier.h"
#include "ops/dead_code.h"
#include "passes/control_flow/lists.h"
#include "passes/control_flow/loops.h"
#include "passes/optimise/optimise.h"
#include "passes/optimise/zero_sums.h"
#include "passes/structure/changed_sizes.h"
#include "passes/structure/custom_ops.h"
#include "passes/structure/dequantize.h"
#include "passes/structure/ends.h"
#include "passes/structure/variables.h"
#include "targets/half_precision.h"
#include "targets/legalise.h"
#include "targets/plain_tensors.h"

namespace tensorferry {
namespace {

class Steps {
 public:
  void finished(std::string_view step, const Model& model) {
    if (std::getenv("TENSORFERRY_DUMP")) fmt::print(stderr, "# after {}\n{}", step, to_string(model));
    verify(model);
    if (!model.info.trace) return;
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double, std::milli> taken = now - std::exchange(start_, now);
    model.info.trace(fmt::format("{}: {} nodes, {:.0f} ms", step, count_nodes(model.main()), taken.count()));
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void check_ends(Model& model) {
  const auto note = [&](Value value, std::string_view kind, const std::string& name, std::string_view advice) {
    if (!value.type().is_defined()) fail("the {} {} has no element type that ONNX has", kind, quote(name));
    if (!value.type().is_tensor() || value.has_rank()) return;
    model.info.notes.push_back(fmt::format("the {} {} is written without a rank, which ONNX's checker objects to{}",
                                           kind, quote(name), advice));
  };
  for (const Value input : model.main().arguments())
    note(input, "input", input.name(), "; give its shape with --inputs");
  for (size_t i = 0; i < model.info.output_names.size(); ++i) {
    note(model.main().results()[i], "output", model.info.output_names[i], "");
  }
}

int preferred_opset(const Model& model, const Options& options) {
  const int newest = target_for(options.target).newest_opset;
  if (options.opset > newest) fail("the target reads opsets up to {}, and --opset is {}", newest, *options.opset);
  const auto own = model.info.domain_versions.find("");
  const int wish = own == model.info.domain_versions.end() ? kDefaultOpset : static_cast<int>(own->second);
  return options.opset.value_or(std::clamp(wish, kOldestOpset, newest));
}

Model shape_for_target(Model model, const Options& options) {
  const int opset = preferred_opset(model, options);
  const Target& target = target_for(options.target);
  model = onnx_input::expand_standard_functions(std::move(model),
                                                [&](const Node& node) { return target.wants_body_of(node, opset); });
  model = cure_before_optimising(std::move(model), target);
  if (!target.has_operator(Op::kLoop)) model = unroll_short_loops(model);
  if (!target.has_containers) model = remove_containers(model);
  if (!find_obstacles(model).list.empty()) return model;
  drop_unobserved_zero_sums(model);
  if (options.optimize) model = optimise(std::move(model), target.spellings);
  constexpr int kFirstOpsetWithAttention = 23;
  if (options.optimize && opset >= kFirstOpsetWithAttention && target.has_fused_attention) {
    model = fuse_attention(std::move(model));
  }
  return options.fp16 ? to_half_precision(model) : std::move(model);
}

[[noreturn]] void stop_at(std::vector<Obstacle> obstacles, const std::string& source_name) {
  const std::string message = describe(source_name, obstacles);
  throw ConversionError(message, std::move(obstacles));
}

void check_changed_sizes(const ChangedSizes& changes, Model& source, const std::string& source_name) {
  if (changes.empty()) return;
  const auto refused = changes.with_obstacles(source, [](const Model& model) {
    Model lowered = lower(model, all_dialects());
    return expand_lists(find_obstacles(lowered).list.empty() ? restructure_loops(std::move(lowered))
                                                             : std::move(lowered));
  });
  if (refused) stop_at(find_obstacles(*refused).list, source_name);
}

LegalModel legalise_at_some_opset(const Model& model, const std::string& source_name, const Options& options) {
  const int preferred = preferred_opset(model, options);
  const Target& target = target_for(options.target);
  Ints tried;
  for (int opset = preferred;;) {
    tried.push_back(opset);
    Model legal = legalise(model, {.target = target, .opset = opset, .may_rise = !options.opset});
    refuse_what_target_lacks(legal, target);
    Obstacles obstacles = find_obstacles(legal);
    if (obstacles.list.empty()) {
      if (opset != preferred) {
        legal.note(fmt::format("the model needs opset {}, so that is used in place of {}", opset, preferred));
      }
      return {std::move(legal), opset};
    }
    if (options.opset || obstacles.needed_opset == 0 || contains(tried, obstacles.needed_opset) ||
        obstacles.needed_opset > target.newest_opset) {
      stop_at(std::move(obstacles.list), source_name);
    }
    opset = obstacles.needed_opset;
  }
}

}  // namespace

LegalModel transform(Model source, const std::string& source_name, const Options& options) {
  Steps steps;
  source.info.trace = options.trace;
  const ChangedSizes changed_sizes(source, options.inputs);
  cut_to_named_ends(source, options);
  if (source.main().results().empty()) fail("it has no outputs");
  make_state_explicit(source);
  forward_invariants(source.main());
  remove_dead_code(source);
  keep_custom_operators(source, options, all_dialects());
  check_changed_sizes(changed_sizes, source, source_name);
  steps.finished("structure", source);

  Model model = lower(source, all_dialects());
  source = Model();
  if (options.dequantize) model = remove_quantization(model);
  drop_unused_inputs(model, options);
  // With obstacles the later steps only run to find more of them.
  const bool is_whole = find_obstacles(model).list.empty();
  if (is_whole) adapt_ends(model, options);
  steps.finished("lower", model);

  model = expand_lists(is_whole ? restructure_loops(std::move(model)) : std::move(model));
  steps.finished("loops", model);

  if (is_whole) {
    model = shape_for_target(std::move(model), options);
    steps.finished("optimise", model);
  }

  for (const TargetPass& pass : target_for(options.target).quantization) model = pass.run(std::move(model));
  LegalModel legal = legalise_at_some_opset(model, source_name, options);
  check_ends(legal.model);
  steps.finished("legalise", legal.model);
  return legal;
}

}  // namespace tensorferry
