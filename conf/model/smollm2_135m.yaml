defaults:
  - language_model

name: HuggingFaceTB/SmolLM2-135M
