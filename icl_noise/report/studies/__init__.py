"""The figures of the three experiments that go beyond the paper."""

from icl_noise.report.studies import influence, shrinkage, transfer

STUDIES = {"transfer": transfer.write, "shrinkage": shrinkage.write, "influence": influence.write}
