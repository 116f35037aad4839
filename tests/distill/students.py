"""Tiny teachers, and Transformers as the oracle for their students."""

import torch
from tiny_families import make_text_model
from tiny_models import random_prompts, write_prompts
from transformers import AutoModelForCausalLM

SMALL_ENGRAM = ["--engram-slots", 53, "--engram-values", 6, "--engram-heads", 2]

# A head keeps 4 + 3 + 2 pairs, and a retrieval head 14.
SMALL_MEMORY = ["--window", 3, "--store", 2, "--retrieval-store", 7, "--retrieval-heads", 0.3]


def teacher_flags(folder, family, documents=60, longest=24):
    """Saves a teacher and its documents. Few kinds of token make n-grams come again."""
    make_text_model(family).save_pretrained(folder / "teacher")
    prompts = random_prompts(documents, shortest=longest - 4, longest=longest, vocabulary=9)
    file = write_prompts(folder / "documents.jsonl", prompts)
    return ["-m", folder / "teacher", "-f", file, "--max-new-tokens", 0, *SMALL_ENGRAM]


def load_student(folder):
    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=True
    ).eval()


def distillation_loss(logits, teachers_logits, tokens, entropy_weight):
    """KL over the teacher's 64 likeliest tokens and the rest as one, and a share of the NLL."""
    chances, top = teachers_logits.softmax(-1).topk(64)
    logs = logits.log_softmax(-1)
    ours = logs.gather(-1, top).exp()
    theirs, ours = (torch.cat([each, 1 - each.sum(-1, True)], -1) for each in (chances, ours))
    surprise = -logs[:-1].gather(-1, tokens[1:, None]).sum()
    return ((theirs * (theirs / ours).log()).sum() + entropy_weight * surprise) / len(tokens)
