# recipe=precise, with the choices that conf/scale/overnight.yaml makes for the experiment.
defaults:
  - precise

target: ${oc.select:scale.chosen.target,given_clean}
read_out: ${oc.select:scale.chosen.read_out,label}
stretch: ${oc.select:scale.chosen.stretch,null}
focus: ${oc.select:scale.chosen.focus,null}
