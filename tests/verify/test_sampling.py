"""A table is judged on answers that are sampled as its own were."""

from tiny_models import write_prompts
from tiny_pipeline import FIT_FLAGS, PACK_FLAGS

SAMPLING = {"temperature": 1.5, "top_p": 0.9, "top_k": 30, "min_p": 0.01, "repetition_penalty": 1.2}
GREEDY = {"temperature": 0, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}


def flags_of(sampling):
    return [
        word for key, value in sampling.items() for word in (f"--{key}".replace("_", "-"), value)
    ]


def test_verify_follows_the_table_unless_its_flags_say_otherwise(cli, pipeline, tmp_path):
    flags = [*pipeline.collect_flags, *FIT_FLAGS, *PACK_FLAGS, "--limit", 200, "--layers", 1]
    cli("build", *flags, *flags_of(SAMPLING), "-o", tmp_path / "cache")
    path = write_prompts(tmp_path / "new.jsonl", pipeline.unseen_prompts(30))

    def verify(cache, sampling):
        return cli.json("verify", "--cache", cache, "-f", path, *flags_of(sampling))

    usual, greedy = verify(tmp_path / "cache", {}), verify(tmp_path / "cache", GREEDY)
    assert usual == verify(tmp_path / "cache", SAMPLING) and usual["sampling"] == SAMPLING
    assert greedy["sampling"] == GREEDY and greedy["kl"] != usual["kl"]
    assert verify(tmp_path / "cache", {"top_k": 2})["sampling"] == SAMPLING | {"top_k": 2}
    assert verify(pipeline.cache, {})["sampling"] == GREEDY
