# A causal model from Hugging Face, which reads the prompts as text. Nothing is trained.
_untrained_: true
name: HuggingFaceTB/SmolLM2-360M  # or a folder
revision: null  # the hub's main branch
preamble: ""
template: "{x} -> {y}"
separator: " "
x_digits: 1
y_digits: 1
span: 3.0
classes: ["0", "1"]
words: own  # for task=text: the file's own, meaningless, or a list in the classes' sorted order
chat: false  # true: each demonstration is two turns of the model's chat template
