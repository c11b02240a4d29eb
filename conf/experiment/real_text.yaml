# The texts do not come with this project: put reviews.csv (1,000 sentences of Pang and Lee, 2005)
# and questions.csv (1,000 of Li and Roth, 2002), with the columns text and label, in data/ or in
# the folder that $ICL_NOISE_DATA names.
title: Real text. Flipped labels in a language model's prompt
grid:
  - test_task=text test_task.name=reviews,questions sigma_test=[0,0.2,0.4] eval.ks=all
  - test_task.path=${oc.env:ICL_NOISE_DATA,data}/${test_task.name}.csv
  - model=smollm2_360m model.words=own,meaningless
budget:
  smoke: eval.points=5 eval.prompts=2
  laptop:
    - test_task.name=reviews: eval.prompts=32
    - test_task.name=questions: eval.prompts=64
  paper: eval.prompts=2048
figures:
  real_text:
    measure: accuracy
    x: sigma_test
    hue: model.words
    col: test_task.name
    from_k: 9
    note: >-
      σ is the chance that a demonstration's class is changed. The reviews are Pang and Lee's
      (2005, two classes), and the questions Li and Roth's (2002, six classes).
  real_text_flips:
    table: true
    measure: accuracy
    row: test_task.name
    hue: model.words
    col: sigma_test
    from_k: 9
    against: {sigma_test: 0}
