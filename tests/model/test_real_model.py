"""Real weights, against Transformers in FP32."""

import pytest
import torch
from engine_support import (
    chat_ids,
    divergences,
    dump_logits,
    greedy,
    json_lines,
    load_oracle,
    our_logits,
    their_logits,
    turns,
)
from PIL import Image, ImageDraw
from processor import ROUNDING_ISA, case
from tiny_families import SmolVlm
from transformers import AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

pytestmark = pytest.mark.slow

CONVERSATIONS = [
    turns(("user", "What is the capital of Portugal?")),
    turns(("system", "You work at a library."), ("user", "Can I renew 3 books by phone? 📚")),
    turns(
        ("user", "My café's card reader says E-204."),
        ("assistant", "Is it connected to the network?"),
        ("user", "Yes.\n\nWhat now?"),
    ),
]
PROSE = """\
The ferry to the island leaves at 6:40 in summer and at 8:15 in winter, unless the wind is from the
north-east, in which case it leaves when the captain says so. It carries twelve cars, the post, and
whatever the shop has ordered. Passengers who know the crossing sit on the left, away from the
funnel; the others learn by the second buoy.

There has been a light on the western rock since 1871. The first keeper, a former carpenter, kept a
log of every ship, bird and storm that he saw in thirty-four years, and the log now fills a shelf in
the school. Biologists have used it to show that the terns arrive eleven days earlier than they did,
and that the herring, which once paid for the church roof, have moved some 300 km to the north.

Electricity came by cable in 1962. Before that, each house had a small windmill and a row of glass
batteries in the porch. Today the island makes more power than it needs: two turbines give about
1.8 MW on a good day, and the surplus goes back along the same cable to the mainland. The council
spends the income on the harbour wall, which the sea takes apart at roughly the rate at which it is
mended.

Visitors often ask what there is to do. The honest answer is that one can walk around the coast in
four hours, eat smoked mackerel at the café, and then walk around it the other way. "People either
leave on the next boat," says the teacher, "or they start asking about the price of houses." Of the
143 who live there now, 58 first came for a single afternoon.
"""


@pytest.fixture(scope="module")
def oracle(real_model):
    return load_oracle(real_model)


@pytest.fixture(scope="module")
def tokenizer(real_model):
    return AutoTokenizer.from_pretrained(real_model)


def test_next_token_distributions(cli, build, real_model, oracle, tokenizer):
    prose = tokenizer.encode(PROSE)
    assert len(prose) >= 350
    for prompts in [prose], [chat_ids(tokenizer, messages) for messages in CONVERSATIONS]:
        ours = our_logits(cli, build, real_model, prompts)
        assert divergences(their_logits(oracle, prompts), ours).mean() <= 1e-6


@pytest.fixture(scope="module")
def divergence_on_prose(cli, build, real_model, oracle, tokenizer):
    prompts = [tokenizer.encode(PROSE)]
    theirs = their_logits(oracle, prompts)
    return lambda *flags, **options: divergences(
        theirs, our_logits(cli, build, real_model, prompts, *flags, **options)
    ).mean()


@pytest.mark.parametrize("isa", [case(ROUNDING_ISA)])
def test_rounding_inputs_to_bf16_changes_little(divergence_on_prose, isa):
    assert 1e-7 < divergence_on_prose(isa=isa) <= 2e-4


def test_int8_weights_change_little(divergence_on_prose):
    assert 1e-5 < divergence_on_prose("--weights", "int8") <= 3e-3


def test_prompts_and_greedy_answers(cli, real_model, oracle, tokenizer):
    report = cli.json(
        *["run", "-m", real_model, "-f", "-", "--max-new-tokens", 16],
        input=json_lines({"messages": messages} for messages in CONVERSATIONS),
    )
    for messages, result in zip(CONVERSATIONS, report["results"], strict=True):
        assert result["prompt_ids"] == chat_ids(tokenizer, messages)
        assert result["ids"] == greedy(oracle, result["prompt_ids"], 16)
        assert result["text"] == tokenizer.decode(result["ids"], skip_special_tokens=True)
    assert "Lisbon" in report["results"][0]["text"]
    assert report["results"][0]["ids"][-1] == tokenizer.eos_token_id


def test_gpt2(cli, build, real_gpt2):
    """Its weights are F32, and ours are their nearest BF16."""
    oracle, ids = load_oracle(real_gpt2), AutoTokenizer.from_pretrained(real_gpt2).encode(PROSE)
    ours = dump_logits(cli, build, real_gpt2, json_lines([{"text": PROSE}]), "--raw")
    theirs = their_logits(oracle, [ids])
    assert divergences(theirs, ours.reshape(theirs.shape)).mean() <= 1e-4
    assert abs(ours - theirs.ravel()).mean() <= 0.2


@pytest.mark.parametrize("splitting", ["off", "on"])
def test_smolvlm(cli, build, real_smolvlm, tmp_path, splitting):
    """A wide picture makes four tiles, the fewest there can be."""
    picture = Image.new("RGB", (600, 140), "white")
    ImageDraw.Draw(picture).text((30, 40), "Gate 27 is closed", "navy", font_size=60)
    picture.save(tmp_path / "sign.png")
    model = AutoModelForImageTextToText.from_pretrained(real_smolvlm, dtype=torch.float32)
    seer = SmolVlm(real_smolvlm, model, AutoProcessor.from_pretrained(real_smolvlm))
    question = "What does the sign say?"
    inputs = seer.inputs("<image>" + question, [picture], do_image_splitting=splitting == "on")
    with torch.no_grad():
        theirs = model(**inputs).logits[0].numpy()
    lines = json_lines([{"text": question, "image": str(tmp_path / "sign.png")}])
    flags = ["--image-splitting", splitting]
    ours = dump_logits(cli, build, real_smolvlm, lines, *flags).reshape(theirs.shape)
    assert divergences(theirs, ours).mean() <= 1e-6
    if splitting == "off":
        done = cli(
            "run", "-m", real_smolvlm, "-f", "-", *flags, "--max-new-tokens", 16, input=lines
        )
        assert "27" in done.stdout
