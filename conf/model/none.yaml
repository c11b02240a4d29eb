# Tests the baselines alone.
_untrained_: true
