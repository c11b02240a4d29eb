"""A user's class, as the store in format2/ has it. Its fingerprint is stored: never edit this."""

from icl_noise.data import Noise


class Shift(Noise):
    def corrupt(self, clean, sigma, label_std, rng):
        return clean + sigma * rng.choice([-1.0, 1.0], clean.shape)
