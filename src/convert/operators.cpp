#include "tensorferry/operators.h"

#include "frontends/stablehlo/lowerings.h"
#include "frontends/tensorflow/lowerings.h"
#include "frontends/tensorflow/operator_notes.h"
#include "frontends/tflite/lowerings.h"

namespace tensorferry {

std::vector<SupportedOperator> supported_operators() {
  std::vector<SupportedOperator> all;
  Strings names = concatenated(tf::supported_operators(), tf::structural_operators());
  std::sort(names.begin(), names.end());
  for (const std::string& name : names) all.push_back({"TensorFlow", name, tf::limits_of(name)});
  for (const std::string& name : tflite::supported_operators()) all.push_back({"TFLite", name, ""});
  for (const std::string& name : hlo::supported_operators()) all.push_back({"StableHLO", name, ""});
  return all;
}

}  // namespace tensorferry
