"""An architecture as a plain `nn.Module`. architecture/convolutions.yaml chooses it."""

from torch import Tensor, nn


class Convolutions(nn.Module):
    """Gated causal convolutions. Each layer reaches twice as far back as the one before."""

    def __init__(self, width: int, layers: int, kernel: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, 2 * width, kernel, dilation=2**i, padding=(kernel - 1) * 2**i)
            for i in range(layers)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """From `(prompts, tokens, width)` to the same."""
        hidden = tokens.mT
        for convolution in self.convolutions:
            # Padded on both sides; cutting off the right makes it causal.
            hidden = hidden + nn.functional.glu(convolution(hidden)[..., : hidden.shape[2]], dim=1)
        return hidden.mT
