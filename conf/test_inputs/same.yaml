# Whatever inputs is, options included.
_same_as_inputs_: true
