"""Running a model: on files and arrays, for features, and as an ONNX file."""
