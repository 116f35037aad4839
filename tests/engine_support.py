"""For the tests of the engine and of collect: Transformers as the oracle, and a tokenizer."""

import json
import subprocess

import numpy as np
import torch
from tiny_models import STOP_TOKEN, make_llama
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

torch.set_num_threads(1)

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
TRAINING_TEXT = [
    "system user assistant",
    "Where is my card? It is on its way, and should reach you in three days.",
    "Can I change my PIN? You can change it at any cash machine. Thank you!",
]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def id_lines(prompts):
    return json_lines({"input_ids": ids} for ids in prompts)


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


def edit_json(path, drop=(), **changes):
    kept = {key: value for key, value in json.loads(path.read_text()).items() if key not in drop}
    path.write_text(json.dumps(kept | changes))


def make_tokenizer(extra_tokens=(), template=CHATML):
    """A byte-level one."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=330 + len(extra_tokens),
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>", *extra_tokens],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(TRAINING_TEXT, trainer)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|im_end|>", chat_template=template
    )
    assert tokenizer.eos_token_id == STOP_TOKEN
    return tokenizer


def save_chat_model(folder):
    """Saves a tiny model with a tokenizer and ChatML, as a fine-tune is saved."""
    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(folder)
    model = make_llama(vocab_size=len(tokenizer))
    model.save_pretrained(folder)
    return model, tokenizer


def chat_ids(tokenizer, messages, open_answer=True):
    return tokenizer.apply_chat_template(
        messages, add_generation_prompt=open_answer, return_dict=False
    )


def load_oracle(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def greedy(model, prompt, max_new_tokens, **options):
    ids = torch.tensor([prompt], device=model.device)
    whole = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=max_new_tokens,
        do_sample=False,
        **options,
    )
    return whole[0, len(prompt) :].tolist()


@torch.no_grad()
def their_logits(model, prompts):
    """[tokens, vocabulary], one prompt after another."""
    return np.concatenate([model(torch.tensor([ids])).logits[0].numpy() for ids in prompts])


def dump_logits(cli, build, folder, lines, *flags, isa="", threads=1):
    """Those of every token of some JSON Lines, flat, from tests/tools/dump_logits.c."""
    arguments = ["-m", folder, "-f", "-", "--threads", threads, *flags]
    done = subprocess.run(
        [build / "tests/tools/dump_logits", *map(str, arguments)],
        input=lines.encode(),
        capture_output=True,
        env=cli.environment | ({"MLP_CACHE_ISA": isa} if isa else {}),
    )
    assert done.returncode == 0, done.stderr.decode()
    return np.frombuffer(done.stdout, np.float32)


def our_logits(cli, build, folder, prompts, *flags, **options):
    logits = dump_logits(cli, build, folder, id_lines(prompts), *flags, **options)
    return logits.reshape(sum(map(len, prompts)), -1)


def divergences(theirs, ours):
    """KL(theirs ‖ ours) at each position, in nats."""
    p, q = (torch.tensor(logits, dtype=torch.float64).log_softmax(-1) for logits in (theirs, ours))
    return (p.exp() * (p - q)).sum(-1).numpy()
