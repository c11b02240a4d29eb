# The paper's text, and our reading where it is unclear. docs/method.md lists each point.
uniform: matched
