// TensorFlow's three ways of saving a model. convert/formats.cpp says what `locate` and `read` do.
#pragma once

#include "ir/model.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry::tf {

std::optional<std::string> locate_saved_model(const std::string& path, const Bytes& content);
Model read_saved_model(const std::string& file, const Options& options);
Strings list_signatures(const std::string& file, const Options& options);

std::optional<std::string> locate_checkpoint(const std::string& path, const Bytes& content);
Model read_checkpoint(const std::string& file, const Options& options);

std::optional<std::string> locate_graph_def(const std::string& path, const Bytes& content);
Model read_graph_def(const std::string& file, const Options& options);

}  // namespace tensorferry::tf
