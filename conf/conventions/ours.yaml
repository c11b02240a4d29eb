# The paper's text, and our reading where it is unclear. docs/method.md lists each point.
uniform: matched
criteria: [satisfactory, beats_baselines, comparable]  # what experiment=table1 searches for
