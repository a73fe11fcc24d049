// Its Resize is as fast with the channels last, and the smaller image is the cheaper one to transpose.
#include "passes/matching.h"
#include "targets/onnxruntime/image_spellings.h"

namespace tensorferry::onnxruntime {
namespace {

bool enlarges_image(const Node& resize) {
  const Dims& from = resize.input(0).shape();
  const Dims& to = resize.output().shape();
  return sublist(from, 0, 2) == sublist(to, 0, 2) && provably_less_equal(from[2], to[2]) &&
         provably_less_equal(from[3], to[3]);
}

Rewrite transpose_before_upsampling(Builder& b, const Node& transpose) {
  const Ints perm = to_channels_last(4);
  const Node* resize = transpose.input(0).produced_by(Op::kResize);
  if (!resize || transpose.attrs.ints("perm", {}) != perm || !sole_reader(resize->output()) || !enlarges_image(*resize))
    return {};
  const Attributes& attrs = resize->attrs;
  if (resize->output().dtype() != DType::kF32 || attrs.text("mode", "") == "cubic" || attrs.flag("antialias") ||
      attrs.has("axes") || attrs.text("coordinate_transformation_mode", "") == "tf_crop_and_resize")
    return decline("this form of Resize needs its channels first");
  Values inputs = {b.transpose(resize->input(0), perm), {}, resize->optional_input(2), resize->optional_input(3)};
  // It has scales or sizes, and the other may be an empty tensor.
  for (const size_t i : {2, 3})
    inputs[i] = inputs[i] && inputs[i].dim(0) != 0 ? b.gather(inputs[i], b.ints(perm)) : Value();
  return b.assume(b.op(Op::kResize, inputs, attrs), transpose.output().shape());
}

}  // namespace

RewriteRules resize_spellings() {
  return {{Op::kTranspose, "transposing before upsampling", transpose_before_upsampling}};
}

}  // namespace tensorferry::onnxruntime
