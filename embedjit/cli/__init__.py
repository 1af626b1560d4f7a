"""The `embedjit` command. Commands import the library inside their bodies, so that `--help` starts at once."""

import click

from embedjit import __version__
from embedjit.cli import comparing, converting, counting, querying, training, word2vec_c


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "embedjit", cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="embedjit")
def main() -> None:
    """Fast word2vec and PMI/SVD embeddings for text, sessions and graph walks. Try: embedjit train --demo"""


for _command in (
    training.train,
    counting.count,
    counting.pmi,
    counting.svd,
    querying.similar,
    querying.analogy,
    querying.explain,
    querying.evaluate,
    querying.info,
    converting.neighbours,
    converting.convert,
    converting.encode,
    converting.phrases,
    comparing.drift,
    comparing.plot,
    word2vec_c.word2vec,
):
    main.add_command(_command)
