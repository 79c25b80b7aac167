"""The dtypes that many of the catalogue's ops take. The first is the one that benchmarks use."""

FLOATS = "bfloat16|float16|float32"
LOGIT_FLOATS = "float32|bfloat16|float16"
