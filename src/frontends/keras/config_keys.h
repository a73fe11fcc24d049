// The keys that Keras writes for each of its layers.
//
// A key that is not listed may change the result. And an HDF5 file names no module, so only the keys tell a user's
// class from the built-in one of the same name.
#pragma once

#include "frontends/keras/layer.h"

namespace tensorferry::keras {

/// Why a layer's description cannot be taken for that of the built-in layer. Empty if it can.
std::string objection_to_config(const Json& description, Version version);

/// The same for the keyword arguments of a call of a layer.
std::string objection_to_keywords(const Json& keywords);

/// Initializers and their kin, which no layer uses at inference.
bool is_for_training(std::string_view key);

}  // namespace tensorferry::keras
