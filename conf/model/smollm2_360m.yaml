defaults:
  - language_model

name: HuggingFaceTB/SmolLM2-360M
