#include "convert/formats.h"
#include "convert/pipeline.h"
#include "convert/ports.h"
#include "onnx/writer.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {
namespace {

Report report_on(const LegalModel& legal, const WrittenFiles& files) {
  return {.inputs = input_ports(legal.model),
          .outputs = output_ports(legal.model),
          .opset = legal.opset,
          .nodes = count_nodes(legal.model.main()),
          .bytes = files.bytes,
          .data_file = files.data_file,
          .notes = legal.model.info.notes};
}

// A reader's errors name their file already.
Report write_converted(Model source, const std::string& name, const std::string& output, const Options& options) {
  try {
    const LegalModel legal = transform(std::move(source), name, options);
    return report_on(legal, write_onnx(legal.model, legal.opset, output, options));
  } catch (const Error& error) {
    fail("cannot convert {}: {}", quote(name), error.what());
  }
}

}  // namespace

Report convert(const std::string& model, const std::string& output, const Options& options) {
  try {
    if (options.opset && (*options.opset < kOldestOpset || *options.opset > kNewestOpset)) {
      fail("opset {} is not between {} and {}", *options.opset, kOldestOpset, kNewestOpset);
    }
    return write_converted(read_model(model, options), model, output, options);
  } catch (const ConversionError&) {
    throw;
  } catch (const Error& error) {
    throw ConversionError(error.what());
  } catch (const std::bad_alloc&) {
    throw ConversionError(fmt::format("cannot convert {}: out of memory", quote(model)));
  } catch (const std::exception& error) {
    throw ConversionError(fmt::format("cannot convert {}: {}", quote(model), printable(error.what())));
  }
}

}  // namespace tensorferry
