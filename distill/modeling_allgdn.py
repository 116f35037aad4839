"""A Llama or Qwen decoder whose attention `mlp-cache distill` has replaced, in some layers or all,
with Gated DeltaNet and a bounded exact memory, or with Gated DeltaNet alone. It may have Engram.

    AutoModelForCausalLM.from_pretrained(FOLDER, trust_remote_code=True)

It is plain PyTorch, and reads text alone. Padding may be on either side.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache, GenerationMixin, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

CHUNK = 64  # tokens that the delta rule takes at once
QUERIES = 256  # and that an exact memory does
State = dict[str, Tensor]


class MlpCacheGdnConfig(PretrainedConfig):  # type: ignore[no-untyped-call]
    model_type = "mlp_cache_gdn"

    @property
    def family(self) -> str:
        return str(self.base_config["model_type"]).removesuffix("_text")


class MlpCacheGdnCache(Cache):
    """Each part's state. Only attention's grows with the text."""

    is_compileable = False

    def __init__(self) -> None:
        super().__init__(layers=[])
        self.states: dict[str, State] = {}
        self.length = 0

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        for state in self.states.values():
            state.update({key: value[beam_idx.to(value.device)] for key, value in state.items()})


def inverse_rms(rows: Tensor, epsilon: float) -> Tensor:
    return torch.rsqrt(rows.float().square().mean(-1, keepdim=True) + epsilon)


class Norm(nn.Module):
    def __init__(self, config: Any, size: int, is_centred: bool = True) -> None:
        super().__init__()
        self.offset = float(is_centred and config.family == "qwen3_5")
        self.weight = nn.Parameter(torch.full((size,), 1 - self.offset))
        self.epsilon = config.rms_norm_eps

    def forward(self, rows: Tensor) -> Tensor:
        scale = inverse_rms(rows, self.epsilon) * (self.offset + self.weight.float())
        return (rows * scale).to(rows.dtype)


def with_past(rows: Tensor, state: State, key: str, count: int) -> Tensor:
    """The `count` rows before these, zeros at first, and then these."""
    past = state.get(key, rows.new_zeros(len(rows), count, *rows.shape[2:]))
    window = torch.cat([past, rows], 1)
    state[key] = window[:, rows.shape[1] :]
    return window


def convolve(rows: Tensor, filters: Tensor, state: State) -> Tensor:
    """Causal, and for each channel alone. `filters` is [taps, channels]."""
    window = with_past(rows, state, "past", len(filters) - 1)
    return F.conv1d(window.mT, filters.T[:, None], groups=rows.shape[-1]).mT


class Attention(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        width, self.size = config.hidden_size, config.head_dim
        queries, keys = (
            config.num_attention_heads * self.size,
            config.num_key_value_heads * self.size,
        )
        self.is_gated, has_biases = config.family == "qwen3_5", config.family == "qwen2"
        self.q_proj = nn.Linear(width, queries * (1 + self.is_gated), has_biases)
        self.k_proj = nn.Linear(width, keys, has_biases)
        self.v_proj = nn.Linear(width, keys, has_biases)
        self.o_proj = nn.Linear(queries, width, False)
        has_norms = config.family.startswith("qwen3")
        self.q_norm = Norm(config, self.size) if has_norms else nn.Identity()
        self.k_norm = Norm(config, self.size) if has_norms else nn.Identity()
        self.frequencies = config.rotary_frequencies

    def turned(self, heads: Tensor, positions: Tensor) -> Tensor:
        pairs = len(self.frequencies)
        angles = positions[..., None, None] * torch.tensor(self.frequencies, device=heads.device)
        cosines, sines = angles.cos().to(heads.dtype), angles.sin().to(heads.dtype)
        low, high, rest = heads.tensor_split([pairs, 2 * pairs], -1)
        return torch.cat([low * cosines - high * sines, high * cosines + low * sines, rest], -1)

    def project(self, rows: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Queries, keys, values and the output's gates, as [batch, tokens, heads, size]."""
        heads = self.q_proj(rows).unflatten(-1, (-1, self.size * (1 + self.is_gated)))
        queries = self.turned(self.q_norm(heads[..., : self.size]), positions)
        keys = self.turned(self.k_norm(self.k_proj(rows).unflatten(-1, (-1, self.size))), positions)
        values = self.v_proj(rows).unflatten(-1, (-1, self.size))
        return queries, keys, values, heads[..., self.size :]

    def output(self, mixed: Tensor, gates: Tensor) -> Tensor:
        mixed = mixed * gates.sigmoid() if self.is_gated else mixed
        return self.o_proj(mixed.flatten(2))  # type: ignore[no-any-return]

    def forward(self, rows: Tensor, real: Tensor, state: State) -> Tensor:
        length = rows.shape[1]
        queries, keys, values, gates = self.project(rows, (real.cumsum(1) - 1)[:, -length:])
        for key, new in ("keys", keys), ("values", values):
            state[key] = torch.cat([state[key], new], 1) if key in state else new
        places = torch.arange(real.shape[1], device=real.device)
        back = places[-length:, None] - places
        is_plain = length == real.shape[1] and bool(real.all())
        mixed = F.scaled_dot_product_attention(
            queries.transpose(1, 2),
            state["keys"].transpose(1, 2),
            state["values"].transpose(1, 2),
            None if is_plain else (back == 0) | ((back > 0) & real[:, None, None]),
            is_causal=is_plain,
            enable_gqa=True,
        ).transpose(1, 2)
        return self.output(mixed, gates)


def delta_rule(
    matrix: Tensor, queries: Tensor, keys: Tensor, values: Tensor, rates: Tensor, decays: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One chunk, with arrays [batch, heads, tokens, size], and logarithms as `decays`.

    A token writes u = rate × (value - what the state recalls for its key). That recall includes the
    chunk's earlier writes, so together the u solve a triangular system. Returns the new state, the
    results and the squared errors of recall.
    """
    total = decays.cumsum(-2)
    causal = torch.ones(total.shape[-2], total.shape[-2], dtype=torch.bool, device=total.device)
    fading = (total - total.mT).masked_fill(~causal.tril(), -torch.inf).exp()
    wanted = rates * (values - total.exp() * (keys @ matrix))
    overlaps = (rates * fading * (keys @ keys.mT)).tril(-1)
    writes = torch.linalg.solve_triangular(overlaps, wanted, upper=False, unitriangular=True)
    results = total.exp() * (queries @ matrix) + (fading * (queries @ keys.mT)) @ writes
    last = total[..., -1:, :]
    errors = (writes / rates.clamp(min=1e-30)).detach().square().sum(-1)
    return last.exp() * matrix + ((last - total).exp() * keys).mT @ writes, results, errors


class Recurrence(nn.Module):
    """Gated DeltaNet, short of its output's projection."""

    def __init__(
        self, config: Any, heads: tuple[int, int], sizes: tuple[int, int], taps: int
    ) -> None:
        """The pairs are the keys' and then the values'."""
        super().__init__()
        width = config.hidden_size
        (self.key_heads, self.heads), self.key_size = heads, sizes[0]
        keys, outputs = self.key_heads * self.key_size, self.heads * sizes[1]
        self.sizes = [keys, keys, outputs]
        channels = sum(self.sizes)
        self.in_proj_qkv = nn.Linear(width, channels, False)
        self.in_proj_z = nn.Linear(width, outputs, False)
        self.in_proj_b = nn.Linear(width, self.heads, False)
        self.in_proj_a = nn.Linear(width, self.heads, False)
        self.conv1d = nn.Conv1d(channels, channels, taps, groups=channels, bias=False)
        self.A_log = nn.Parameter(torch.zeros(self.heads))
        self.dt_bias = nn.Parameter(torch.zeros(self.heads))
        self.norm = Norm(config, sizes[1], is_centred=False)

    def units(self, rows: Tensor) -> Tensor:
        heads = torch.unflatten(rows, -1, (self.key_heads, -1))
        heads = heads * torch.rsqrt(heads.square().sum(-1, keepdim=True) + 1e-6)
        return heads.repeat_interleave(self.heads // self.key_heads, 2)

    def recur(self, rows: Tensor, real: Tensor, state: State) -> tuple[Tensor, Tensor]:
        """The results [batch, tokens, heads × size], and the errors [batch, tokens, heads]."""
        rows = rows * real[:, -rows.shape[1] :, None]  # so that padding writes nothing
        channels = F.silu(convolve(self.in_proj_qkv(rows), self.conv1d.weight[:, 0].T, state))
        queries, keys, values = channels.float().split_with_sizes(self.sizes, -1)
        steps = F.softplus(self.in_proj_a(rows).float() + self.dt_bias)
        arrays = [
            self.units(queries) / self.key_size**0.5,
            self.units(keys),
            torch.unflatten(values, -1, (self.heads, -1)),
            self.in_proj_b(rows).float().sigmoid()[..., None],
            (-self.A_log.float().exp() * steps)[..., None],
        ]
        shape = len(rows), self.heads, self.key_size, arrays[2].shape[-1]
        matrix, results, errors = state.get("matrix", values.new_zeros(shape)), [], []
        with torch.autocast(rows.device.type, enabled=False):
            for chunk in zip(
                *(each.transpose(1, 2).split(CHUNK, 2) for each in arrays), strict=True
            ):
                matrix, result, error = delta_rule(matrix, *chunk)
                errors.append(error)
                results.append(result)
        state["matrix"] = matrix
        mixed = self.norm(torch.cat(results, 2).transpose(1, 2)).flatten(2).to(rows.dtype)
        return mixed * F.silu(self.in_proj_z(rows)), torch.cat(errors, 2).mT


class DeltaNet(Recurrence):
    def __init__(self, config: Any) -> None:
        heads = config.linear_num_key_heads, config.linear_num_value_heads
        sizes = config.linear_key_head_dim, config.linear_value_head_dim
        super().__init__(config, heads, sizes, config.linear_conv_kernel_dim)
        self.out_proj = nn.Linear(heads[1] * sizes[1], config.hidden_size, False)

    def forward(self, rows: Tensor, real: Tensor, state: State) -> Tensor:
        return self.out_proj(self.recur(rows, real, state)[0])  # type: ignore[no-any-return]


class Memory(Recurrence):
    """Runs attention on a bounded set of pairs, and stands in for those that are dropped."""

    def __init__(self, config: Any, stores: list[int]) -> None:
        shape, heads = config.exact_memory, len(stores)
        sizes = shape["key_size"], config.head_dim
        super().__init__(config, (heads, heads), sizes, shape["taps"])
        self.first, self.window, self.stores = shape["first_tokens"], shape["window"], stores
        self.gate_proj = nn.Linear(config.hidden_size, config.num_attention_heads, False)
        self.score_proj = nn.Linear(config.hidden_size, heads, False)

    def visible(self, pairs: State, positions: Tensor, store: int) -> Tensor:
        """[batch, queries, pairs]. A pair of padding has the position -1."""
        places = pairs["positions"][:, None]
        back = positions[..., None] - places
        near: Tensor = (places >= 0) & (back >= 0) & ((places < self.first) | (back < self.window))
        far: Tensor = (places >= self.first) & (back >= self.window)
        if store >= far.shape[-1]:
            return near | far
        best = pairs["priorities"][:, None].masked_fill(~far, -torch.inf).topk(store, sorted=False)
        return near | (far & torch.zeros_like(far).scatter(-1, best.indices, True))

    def attend(
        self, head: int, queries: Tensor, positions: Tensor, new: State, state: State
    ) -> Tensor:
        """With one key-value head. Leaves in the state the pairs that the last query saw."""
        pairs = {
            name: torch.cat([state.get(f"{name} {head}", each[:, :0]), each], 1)
            for name, each in new.items()
        }
        seen = self.visible(pairs, positions, self.stores[head])
        slots = min(self.first + self.window + self.stores[head], seen.shape[-1])
        kept = seen[:, -1].float().topk(slots, sorted=False).indices
        pairs["positions"] = pairs["positions"].masked_fill(~seen[:, -1], -1)
        batch = torch.arange(len(kept), device=kept.device)[:, None]
        state.update({f"{name} {head}": each[batch, kept] for name, each in pairs.items()})
        return F.scaled_dot_product_attention(
            queries.transpose(1, 2),
            pairs["keys"][:, None],
            pairs["values"][:, None],
            (seen | (positions < 0)[..., None])[:, None],
            enable_gqa=True,
        ).transpose(1, 2)

    def forward(self, rows: Tensor, real: Tensor, state: State, attention: Attention) -> Tensor:
        length = rows.shape[1]
        positions = (real.cumsum(1) - 1)[:, -length:]
        queries, keys, values, gates = attention.project(rows, positions)
        recalled, errors = self.recur(rows, real, state)
        priorities = self.score_proj(rows).detach().float() + (errors + 1e-12).log()
        places = positions.masked_fill(~real[:, -length:], -1)
        openings = self.gate_proj(rows).sigmoid().chunk(self.heads, -1)
        mixed = []
        for head, own in enumerate(queries.chunk(self.heads, 2)):
            parts = []
            for first in range(0, length, QUERIES):
                part = slice(first, first + QUERIES)
                new = {"keys": keys, "values": values, "priorities": priorities}
                new = {name: each[:, part, head] for name, each in new.items()}
                new["positions"] = places[:, part]
                parts.append(self.attend(head, own[:, part], positions[:, part], new, state))
            slots = self.first + self.window + self.stores[head]
            dropped = 1 - slots / (positions + 1).clamp(min=slots)
            share = (dropped[..., None] * openings[head])[..., None].to(parts[0].dtype)
            stand_in = recalled.chunk(self.heads, -1)[head][:, :, None]
            mixed.append(torch.cat(parts, 1).lerp(stand_in.to(parts[0].dtype), share))
        return attention.output(torch.cat(mixed, 2), gates)


class Engram(nn.Module):
    def __init__(self, config: Any, module: dict[str, Any]) -> None:
        super().__init__()
        width, shape = config.hidden_size, config.engram
        self.multipliers, self.moduli = module["multipliers"], module["moduli"]
        self.heads, self.slots, self.epsilon = shape["heads"], shape["slots"], config.rms_norm_eps
        self.tables = nn.Embedding(len(self.moduli) * self.slots, shape["values"])
        self.key_proj = nn.Linear(len(self.moduli) * shape["values"], width, False)
        self.value_proj = nn.Linear(len(self.moduli) * shape["values"], width, False)
        self.filters = nn.Parameter(torch.zeros(shape["taps"], width))
        self.out_proj = nn.Linear(width, width, False)

    def numbers(self, tokens: Tensor, state: State) -> Tensor:
        """`tokens` are ids plus one, and 0 where there is none."""
        before = len(self.multipliers) - 1
        window = with_past(tokens, state, "tokens", before)
        mix, numbers = tokens * self.multipliers[0], []
        for back in range(1, before + 1):
            mix = mix ^ (window[:, before - back : -back] * self.multipliers[back])
            tables = range((back - 1) * self.heads, back * self.heads)
            numbers += [table * self.slots + mix % self.moduli[table] for table in tables]
        return torch.stack(numbers, -1)

    def forward(self, hidden: Tensor, tokens: Tensor, real: Tensor, state: State) -> Tensor:
        real = real[:, -tokens.shape[1] :]
        read = self.tables(self.numbers((tokens + 1) * real, state)).flatten(2)
        normed = hidden * inverse_rms(hidden, self.epsilon)
        gates = ((normed * self.key_proj(read)).sum(-1) / hidden.shape[-1] ** 0.5).sigmoid() * real
        gated = (gates[..., None] * self.value_proj(read)).to(hidden.dtype)
        return self.out_proj(convolve(gated, self.filters, state))  # type: ignore[no-any-return]


class Mlp(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.hidden_size, config.intermediate_size, False)
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, False)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, False)

    def forward(self, rows: Tensor) -> Tensor:
        gated = F.silu(self.gate_proj(rows)) * self.up_proj(rows)
        return self.down_proj(gated)  # type: ignore[no-any-return]


class Layer(nn.Module):
    def __init__(self, config: Any, index: int) -> None:
        super().__init__()
        stores = config.exact_memory["stores"][index] if hasattr(config, "exact_memory") else None
        is_pure = config.layer_types[index] == "linear_attention" and stores is None
        self.linear_attn = DeltaNet(config) if is_pure else None
        self.self_attn = None if is_pure else Attention(config)
        self.memory = None if stores is None else Memory(config, stores)
        self.input_layernorm = Norm(config, config.hidden_size)
        self.post_attention_layernorm = Norm(config, config.hidden_size)
        self.mlp = Mlp(config)

    def forward(self, hidden: Tensor, real: Tensor, state: State) -> Tensor:
        mixer: Any = self.memory or self.linear_attn or self.self_attn
        others = [self.self_attn] if self.memory else []
        hidden = hidden + mixer(self.input_layernorm(hidden), real, state, *others)
        return hidden + self.mlp(self.post_attention_layernorm(hidden))  # type: ignore[no-any-return]


class Decoder(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = nn.ModuleList(Layer(config, each) for each in range(len(config.layer_types)))
        self.norm = Norm(config, config.hidden_size)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        cache: MlpCacheGdnCache,
        engram: nn.ModuleDict,
    ) -> Tensor:
        hidden = self.embed_tokens(input_ids)
        for name, layer in self.layers.named_children():
            hidden = layer(hidden, attention_mask, cache.states.setdefault(name, {}))
            if name in engram:
                state = cache.states.setdefault(f"engram {name}", {})
                hidden = hidden + engram[name](hidden, input_ids, attention_mask, state)
        cache.length += input_ids.shape[1]
        return self.norm(hidden)  # type: ignore[no-any-return]


class MlpCacheGdnForCausalLM(PreTrainedModel, GenerationMixin):  # type: ignore[no-untyped-call]
    config_class = MlpCacheGdnConfig
    _is_stateful = True
    _no_split_modules = ["Layer", "Engram"]
    _keys_to_ignore_on_load_unexpected = [r"^model\.visual\.", r"^mtp\."]

    def __init__(self, config: MlpCacheGdnConfig) -> None:
        super().__init__(config)
        decoder = Decoder(config)
        is_nested = config.decoder_prefix != "model."
        self.model = nn.ModuleDict({"language_model": decoder}) if is_nested else decoder
        modules = config.engram["modules"]
        self.engram = nn.ModuleDict(
            {str(each["after_layer"]): Engram(config, each) for each in modules}
        )
        if config.has_own_head:
            self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, False)
        self.post_init()  # type: ignore[no-untyped-call]

    def get_decoder(self) -> Any:
        return self.get_submodule(self.config.decoder_prefix.rstrip("."))

    def get_input_embeddings(self) -> Any:
        return self.get_decoder().embed_tokens

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        cache: MlpCacheGdnCache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int = 0,
        **others: Any,
    ) -> CausalLMOutputWithPast:
        cache = others.get("past_key_values") if cache is None else cache  # its older name
        cache = MlpCacheGdnCache() if cache is None else cache
        if attention_mask is None:
            attention_mask = input_ids.new_ones(len(input_ids), cache.length + input_ids.shape[1])
        hidden = self.get_decoder()(input_ids, attention_mask.bool(), cache, self.engram)
        head = self.lm_head if self.config.has_own_head else self.get_input_embeddings()
        logits = F.linear(hidden[:, -logits_to_keep:], head.weight)
        outputs: list[Any] = [None, logits, None if use_cache is False else cache]
        if labels is not None:
            outputs[0] = F.cross_entropy(logits[:, :-1].mT.float(), labels[:, 1:])
        return CausalLMOutputWithPast(*outputs)
