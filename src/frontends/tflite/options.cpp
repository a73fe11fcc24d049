// The tables that hold the options of builtins.
#include <map>

#include "frontends/tflite/operators.h"
#include "frontends/tflite/schema.h"

namespace tensorferry::tflite {
namespace {

enum FieldKind : uint8_t {
  kByte,
  kInt32,
  kInt64,
  kFloat,
  kBytes,
  kInt32s,
  kInt64s,
  kFloats,
  kText,
  /// A FlexBuffers map, whose entries become attributes.
  kQuantSpec,
  /// It cannot change a value, repeats what the tensors say, or belongs to an operator that is refused.
  kUnused,
};

struct OptionField {
  /// The attribute that it becomes.
  std::string_view name;
  FieldKind kind;
  int fallback = 0;
  /// For an enumeration, how many values are known.
  int choices = 0;
};

constexpr OptionField one_of(std::string_view name, int choices) { return {name, kByte, 0, choices}; }

constexpr int kActivations = static_cast<int>(Activation::kSignBit) + 1;
constexpr OptionField kActivation = one_of("activation", kActivations);
constexpr OptionField kCellActivation = one_of("cell_activation", kActivations);
constexpr OptionField kPadding = one_of("valid", 2);
constexpr OptionField kAsymmetricInputs = {"asymmetric_inputs", kByte};

// Later options are in a second union.
constexpr int kSecondUnion = 256;

struct OptionsTable {
  std::string_view name;
  /// Its number in the union of options.
  int type;
  /// The builtins that read it.
  std::vector<std::string_view> ops;
  /// All its fields, by slot.
  std::vector<OptionField> fields;
};

// A table without a row has no fields.
const std::vector<OptionsTable>& options_tables() {
  static const std::vector<OptionsTable> tables = {
      {"AddOptions", 11, {"ADD"}, {kActivation, {"pot_scale_int16", kUnused}}},
      {"ArgMaxOptions", 40, {}, {{"output_type", kUnused}}},
      {"ArgMinOptions", 57, {}, {{"output_type", kUnused}}},
      {"BatchMatMulOptions", 101, {"BATCH_MATMUL"}, {{"adj_x", kByte}, {"adj_y", kByte}, kAsymmetricInputs}},
      {"BidirectionalSequenceLSTMOptions",
       69,
       {"BIDIRECTIONAL_SEQUENCE_LSTM"},
       {kCellActivation,
        {"cell_clip", kFloat},
        {"proj_clip", kFloat},
        {"merge_outputs", kByte},
        {"time_major", kByte, 1},
        kAsymmetricInputs}},
      {"BidirectionalSequenceRNNOptions",
       70,
       {"BIDIRECTIONAL_SEQUENCE_RNN"},
       {{"time_major", kByte}, kCellActivation, {"merge_outputs", kByte}, kAsymmetricInputs}},
      {"BucketizeOptions", 115, {"BUCKETIZE"}, {{"boundaries", kFloats}}},
      {"CallOnceOptions", 103, {"CALL_ONCE"}, {{"subgraph", kInt32}}},
      {"CallOptions", 16, {}, {{"subgraph", kUnused}}},
      {"CastOptions", 37, {}, {{"in_data_type", kUnused}, {"out_data_type", kUnused}}},
      {"ConcatEmbeddingsOptions",
       3,
       {},
       {{"num_channels", kUnused}, {"num_columns_per_channel", kUnused}, {"embedding_dim_per_channel", kUnused}}},
      {"ConcatenationOptions", 10, {"CONCATENATION"}, {{"axis", kInt32}, kActivation}},
      {"Conv2DOptions",
       1,
       {"CONV_2D"},
       {kPadding,
        {"stride_w", kInt32},
        {"stride_h", kInt32},
        kActivation,
        {"dilation_w", kInt32, 1},
        {"dilation_h", kInt32, 1},
        {"quantized_bias_type", kUnused}}},
      {"Conv3DOptions",
       106,
       {"CONV_3D", "CONV_3D_TRANSPOSE"},
       {kPadding,
        {"stride_d", kInt32},
        {"stride_w", kInt32},
        {"stride_h", kInt32},
        kActivation,
        {"dilation_d", kInt32, 1},
        {"dilation_w", kInt32, 1},
        {"dilation_h", kInt32, 1}}},
      {"CumsumOptions", 102, {"CUMSUM"}, {{"exclusive", kByte}, {"reverse", kByte}}},
      {"DepthToSpaceOptions", 94, {"DEPTH_TO_SPACE"}, {{"block_size", kInt32}}},
      {"DepthwiseConv2DOptions",
       2,
       {"DEPTHWISE_CONV_2D"},
       {kPadding,
        {"stride_w", kInt32},
        {"stride_h", kInt32},
        {"multiplier", kInt32},
        kActivation,
        {"dilation_w", kInt32, 1},
        {"dilation_h", kInt32, 1}}},
      {"DivOptions", 29, {"DIV"}, {kActivation}},
      {"EmbeddingLookupSparseOptions", 20, {"EMBEDDING_LOOKUP_SPARSE"}, {one_of("combiner", 3)}},
      {"FakeQuantOptions",
       58,
       {"FAKE_QUANT"},
       {{"min", kFloat}, {"max", kFloat}, {"num_bits", kInt32}, {"narrow_range", kByte}}},
      {"FullyConnectedOptions",
       8,
       {"FULLY_CONNECTED"},
       {kActivation,
        one_of("shuffled", 2),
        {"keep_dims", kByte},
        kAsymmetricInputs,
        {"quantized_bias_type", kUnused},
        {"quant_spec", kQuantSpec}}},
      {"GatherOptions", 23, {"GATHER"}, {{"axis", kInt32}, {"batch_dims", kInt32}}},
      {"GeluOptions", 116, {"GELU"}, {{"approximate", kByte}}},
      {"HashtableOptions", 107, {"HASHTABLE"}, {{"table", kInt32}, {"key_dtype", kUnused}, {"value_dtype", kUnused}}},
      {"IfOptions", 92, {"IF"}, {{"then", kInt32}, {"else", kInt32}}},
      {"L2NormOptions", 12, {"L2_NORMALIZATION"}, {kActivation}},
      {"LeakyReluOptions", 75, {"LEAKY_RELU"}, {{"alpha", kFloat}}},
      {"LocalResponseNormalizationOptions",
       13,
       {"LOCAL_RESPONSE_NORMALIZATION"},
       {{"depth_radius", kInt32}, {"bias", kFloat}, {"alpha", kFloat}, {"beta", kFloat}}},
      {"LSHProjectionOptions", 4, {}, {{"type", kUnused}}},
      {"LSTMOptions",
       14,
       {"LSTM"},
       {kCellActivation, {"cell_clip", kFloat}, {"proj_clip", kFloat}, one_of("basic", 2), kAsymmetricInputs}},
      {"MirrorPadOptions", 77, {"MIRROR_PAD"}, {one_of("symmetric", 2)}},
      {"MulOptions", 21, {"MUL"}, {kActivation}},
      {"OneHotOptions", 61, {"ONE_HOT"}, {{"axis", kInt32}}},
      {"PackOptions", 59, {"PACK"}, {{"N", kInt32}, {"axis", kInt32}}},
      {"Pool2DOptions",
       5,
       {"AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"},
       {kPadding, {"stride_w", kInt32}, {"stride_h", kInt32}, {"filter_w", kInt32}, {"filter_h", kInt32}, kActivation}},
      {"RandomOptions", 114, {}, {{"seed", kUnused}, {"seed2", kUnused}}},
      {"ReducerOptions",
       27,
       {"MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"},
       {{"keep_dims", kByte}}},
      {"ReduceWindowOptions", kSecondUnion + 20, {"REDUCE_WINDOW"}, {{"function", kInt32}}},
      {"ReshapeOptions", 17, {"RESHAPE"}, {{"new_shape", kInt32s}}},
      {"ResizeBilinearOptions",
       15,
       {"RESIZE_BILINEAR"},
       {{"new_height", kUnused}, {"new_width", kUnused}, {"align_corners", kByte}, {"half_pixel_centers", kByte}}},
      {"ResizeNearestNeighborOptions",
       74,
       {"RESIZE_NEAREST_NEIGHBOR"},
       {{"align_corners", kByte}, {"half_pixel_centers", kByte}}},
      {"ReverseSequenceOptions", 87, {"REVERSE_SEQUENCE"}, {{"seq_dim", kInt32}, {"batch_dim", kInt32}}},
      {"RNNOptions", 7, {"RNN"}, {kCellActivation, kAsymmetricInputs}},
      {"SequenceRNNOptions",
       31,
       {"UNIDIRECTIONAL_SEQUENCE_RNN"},
       {{"time_major", kByte}, kCellActivation, kAsymmetricInputs}},
      {"ShapeOptions", 55, {}, {{"out_type", kUnused}}},
      {"SkipGramOptions",
       18,
       {},
       {{"ngram_size", kUnused}, {"max_skip_size", kUnused}, {"include_all_ngrams", kUnused}}},
      {"SoftmaxOptions", 9, {"SOFTMAX"}, {{"beta", kFloat}}},
      {"SpaceToDepthOptions", 19, {"SPACE_TO_DEPTH"}, {{"block_size", kInt32}}},
      {"SparseToDenseOptions", 50, {}, {{"validate_indices", kUnused}}},
      {"SplitOptions", 35, {"SPLIT"}, {{"num_split", kInt32}}},
      {"SplitVOptions", 79, {"SPLIT_V"}, {{"num_split", kInt32}}},
      {"SqueezeOptions", 30, {"SQUEEZE"}, {{"squeeze_dims", kInt32s}}},
      {"StablehloBroadcastInDimOptions",
       kSecondUnion + 2,
       {"STABLEHLO_BROADCAST_IN_DIM"},
       {{"broadcast_dimensions", kInt64s}}},
      {"StablehloCaseOptions", kSecondUnion + 23, {"STABLEHLO_CASE"}, {{"branches", kInt32s}}},
      {"StablehloCompareOptions",
       kSecondUnion + 8,
       {"STABLEHLO_COMPARE"},
       {{"comparison_direction", kInt32}, {"compare_type", kInt32}}},
      {"StableHLOCompositeOptions",
       kSecondUnion + 21,
       {"STABLEHLO_COMPOSITE"},
       {{"name", kUnused},
        {"subgraph", kInt32},
        {"composite_attributes", kUnused},
        {"composite_attributes_format", kUnused},
        {"version", kUnused}}},
      {"StablehloConcatenateOptions", kSecondUnion + 1, {"STABLEHLO_CONCATENATE"}, {{"dimension", kInt64}}},
      {"StablehloConvolutionOptions",
       kSecondUnion + 4,
       {"STABLEHLO_CONVOLUTION"},
       {{"window_strides", kInt64s},
        {"padding", kInt64s},
        {"lhs_dilation", kInt64s},
        {"rhs_dilation", kInt64s},
        {"window_reversal", kBytes},
        {"input_batch_dimension", kInt64},
        {"input_feature_dimension", kInt64},
        {"input_spatial_dimensions", kInt64s},
        {"kernel_input_feature_dimension", kInt64},
        {"kernel_output_feature_dimension", kInt64},
        {"kernel_spatial_dimensions", kInt64s},
        {"output_batch_dimension", kInt64},
        {"output_feature_dimension", kInt64},
        {"output_spatial_dimensions", kInt64s},
        {"feature_group_count", kInt64},
        {"batch_group_count", kInt64},
        {"precision_config", kUnused}}},
      {"StablehloCustomCallOptions",
       kSecondUnion + 5,
       {},
       {{"call_target_name", kUnused},
        {"has_side_effect", kUnused},
        {"backend_config", kUnused},
        {"api_version", kUnused},
        {"called_computations", kUnused},
        {"custom_attributes", kUnused}}},
      {"StablehloDotGeneralOptions",
       kSecondUnion + 12,
       {"STABLEHLO_DOT_GENERAL"},
       {{"lhs_batching_dimensions", kInt64s},
        {"rhs_batching_dimensions", kInt64s},
        {"lhs_contracting_dimensions", kInt64s},
        {"rhs_contracting_dimensions", kInt64s},
        {"precision_config", kUnused}}},
      {"StablehloDynamicSliceOptions", kSecondUnion + 9, {"STABLEHLO_DYNAMIC_SLICE"}, {{"slice_sizes", kInt64s}}},
      {"StablehloGatherOptions",
       kSecondUnion + 16,
       {"STABLEHLO_GATHER"},
       {{"offset_dims", kInt64s},
        {"collapsed_slice_dims", kInt64s},
        {"start_index_map", kInt64s},
        {"index_vector_dim", kInt64},
        {"slice_sizes", kInt64s},
        {"indices_are_sorted", kUnused}}},
      {"StablehloIotaOptions", kSecondUnion + 11, {"STABLEHLO_IOTA"}, {{"iota_dimension", kInt64}}},
      {"StablehloPadOptions",
       kSecondUnion + 10,
       {"STABLEHLO_PAD"},
       {{"edge_padding_low", kInt64s}, {"edge_padding_high", kInt64s}, {"interior_padding", kInt64s}}},
      {"StablehloReduceOptions", kSecondUnion + 6, {"STABLEHLO_REDUCE"}, {{"dimensions", kInt64s}, {"region", kInt32}}},
      {"StablehloReduceWindowOptions",
       kSecondUnion + 13,
       {"STABLEHLO_REDUCE_WINDOW"},
       {{"window_dimensions", kInt64s},
        {"window_strides", kInt64s},
        {"base_dilations", kInt64s},
        {"window_dilations", kInt64s},
        {"padding", kInt64s},
        {"region", kInt32}}},
      {"StablehloRngBitGeneratorOptions", kSecondUnion + 19, {}, {{"algorithm", kUnused}}},
      {"StablehloScatterOptions",
       kSecondUnion + 7,
       {"STABLEHLO_SCATTER"},
       {{"indices_are_sorted", kUnused},
        {"update_window_dims", kInt64s},
        {"inserted_window_dims", kInt64s},
        {"scatter_dims_to_operand_dims", kInt64s},
        {"index_vector_dim", kInt64},
        {"unique_indices", kByte},
        {"region", kInt32}}},
      {"StablehloSliceOptions",
       kSecondUnion + 3,
       {"STABLEHLO_SLICE"},
       {{"start_indices", kInt64s}, {"limit_indices", kInt64s}, {"strides", kInt64s}}},
      {"StablehloSortOptions",
       kSecondUnion + 14,
       {"STABLEHLO_SORT"},
       {{"dimension", kInt64}, {"is_stable", kUnused}, {"region", kInt32}}},
      {"StablehloTransposeOptions", kSecondUnion + 17, {"STABLEHLO_TRANSPOSE"}, {{"permutation", kInt64s}}},
      {"StablehloWhileOptions", kSecondUnion + 15, {"STABLEHLO_WHILE"}, {{"condition", kInt32}, {"body", kInt32}}},
      {"StridedSliceOptions",
       32,
       {"STRIDED_SLICE"},
       {{"begin_mask", kInt32},
        {"end_mask", kInt32},
        {"ellipsis_mask", kInt32},
        {"new_axis_mask", kInt32},
        {"shrink_axis_mask", kInt32},
        {"offset", kByte}}},
      {"SubOptions", 28, {"SUB"}, {kActivation, {"pot_scale_int16", kUnused}}},
      {"SVDFOptions", 6, {"SVDF"}, {{"rank", kInt32}, kCellActivation, kAsymmetricInputs}},
      {"TransposeConvOptions",
       49,
       {"TRANSPOSE_CONV"},
       {kPadding, {"stride_w", kInt32}, {"stride_h", kInt32}, kActivation, {"quantized_bias_type", kUnused}}},
      {"UnidirectionalSequenceLSTMOptions",
       71,
       {"UNIDIRECTIONAL_SEQUENCE_LSTM"},
       {kCellActivation,
        {"cell_clip", kFloat},
        {"proj_clip", kFloat},
        {"time_major", kByte},
        kAsymmetricInputs,
        {"diagonal_recurrent_tensors", kUnused}}},
      {"UniqueOptions", 80, {}, {{"idx_out_type", kUnused}}},
      {"UnpackOptions", 64, {"UNPACK"}, {{"num", kInt32}, {"axis", kInt32}}},
      {"VarHandleOptions", 111, {"VAR_HANDLE"}, {{"container", kText}, {"shared_name", kText}}},
      {"WhileOptions", 93, {"WHILE"}, {{"condition", kInt32}, {"body", kInt32}}},
  };
  return tables;
}

const OptionsTable* table_read_by(std::string_view op) {
  static const auto by_op = [] {
    std::map<std::string_view, const OptionsTable*> index;
    for (const OptionsTable& table : options_tables()) {
      for (const std::string_view name : table.ops) index[name] = &table;
    }
    return index;
  }();
  const auto found = by_op.find(op);
  return found == by_op.end() ? nullptr : found->second;
}

Attribute read_field(const FlatTable& options, int slot, const OptionField& field) {
  switch (field.kind) {
    case kByte: return options.scalar<uint8_t>(slot, field.fallback);
    case kInt32: return options.scalar<int32_t>(slot, field.fallback);
    case kInt64: return options.scalar<int64_t>(slot);
    case kFloat: return static_cast<double>(options.scalar<float>(slot));
    case kBytes: return options.vector(slot, DType::kU8).ints();
    case kInt32s: return options.int32s(slot);
    case kInt64s: return options.vector(slot, DType::kI64).ints();
    case kFloats: return options.vector(slot, DType::kF32).floats();
    default: return options.text(slot);
  }
}

void read_quant_spec(const Bytes& bytes, Attributes& attrs) {
  if (bytes.empty()) return;
  for (const auto& [name, value] : flex_map_entries(bytes)) {
    if (name != "spec" && name != "act_dilation") refuse("the entry {} of its quant_spec is not known", quote(name));
    attrs.set(name, value);
  }
  if (!attrs.has("spec")) refuse("its quant_spec has no name");
}

// The options in one of the two unions. Absent unless they are of this type.
FlatTable options_of_type(const FlatTable& op, int type) {
  const int type_slot = type < kSecondUnion ? slot::op::kOptionsType : slot::op::kSecondOptionsType;
  return op.scalar<uint8_t>(type_slot) == type % kSecondUnion ? op.union_value(type_slot) : FlatTable();
}

void require_known_options(const FlatTable& op, int type) {
  if (type % kSecondUnion == 0) return;
  const auto& tables = options_tables();
  const auto known = std::find_if(tables.begin(), tables.end(), [&](const auto& table) { return table.type == type; });
  if (known == tables.end()) return require_known_fields(options_of_type(op, type), "options", 0);
  require_known_fields(options_of_type(op, type), known->name, static_cast<int>(known->fields.size()));
}

}  // namespace

// Options of another operator's type count as absent, as they do in the interpreter.
Attributes read_options(const FlatTable& op, std::string_view builtin) {
  require_known_options(op, op.scalar<uint8_t>(slot::op::kOptionsType));
  require_known_options(op, kSecondUnion + op.scalar<uint8_t>(slot::op::kSecondOptionsType));
  Attributes attrs;
  const OptionsTable* table = table_read_by(builtin);
  if (!table) return attrs;
  const FlatTable options = options_of_type(op, table->type);
  for (int slot = 0; slot < std::ssize(table->fields); ++slot) {
    const OptionField& field = table->fields[slot];
    if (field.kind == kQuantSpec) {
      read_quant_spec(options.bytes(slot), attrs);
    } else if (field.kind != kUnused) {
      attrs.set(field.name, read_field(options, slot, field));
    }
    if (field.choices && attrs.integer(field.name) >= field.choices) {
      refuse("the value {} in field {} of its {} is not known", attrs.integer(field.name), slot, table->name);
    }
  }
  return attrs;
}

}  // namespace tensorferry::tflite
