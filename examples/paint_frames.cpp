// Paint raw video, from standard input to standard output, with ONNX Runtime's C++ API alone.
//
//   python -m export.build_engine live --style udnie --size 1280x720 --steady -o udnie.onnx
//   paint_frames udnie.onnx < frames.bgr > painted.bgr
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <vector>

int main(int count, char** arguments) try {
  if (count != 2) return std::fputs("usage: paint_frames MODEL.onnx < frames > painted\n", stderr), 2;
  Ort::Env environment;
  environment.DisableTelemetryEvents();
  Ort::Session session(environment, std::filesystem::path(arguments[1]).c_str(), Ort::SessionOptions());

  const char *input_names[] = {"frame", "state"}, *output_names[] = {"painted", "next_state"};
  const size_t ends = session.GetInputCount();  // 2 for a steady file
  std::vector<Ort::Value> inputs;
  for (size_t index = 0; index < ends; ++index) {
    const auto kind = session.GetInputTypeInfo(index);
    const auto tensor = kind.GetTensorTypeAndShapeInfo();
    const auto shape = tensor.GetShape();
    inputs.push_back(Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(),
                                              tensor.GetElementType()));
    std::memset(inputs[index].GetTensorMutableRawData(), 0, inputs[index].GetTensorSizeInBytes());
  }
  const size_t bytes = inputs[0].GetTensorSizeInBytes();
  while (std::fread(inputs[0].GetTensorMutableRawData(), bytes, 1, stdin)) {
    auto outputs = session.Run(Ort::RunOptions(), input_names, inputs.data(), ends, output_names, ends);
    if (!std::fwrite(outputs[0].GetTensorRawData(), bytes, 1, stdout)) return 1;
    if (ends == 2) inputs[1] = std::move(outputs[1]);
  }
} catch (const Ort::Exception& error) {
  return std::fprintf(stderr, "%s\nThe model must be written with --size.\n", error.what()), 1;
}
