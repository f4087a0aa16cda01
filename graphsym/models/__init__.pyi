from .adapter import make_plain as make_plain
from .adapter import make_spherical as make_spherical
from .attention_bias import PairAttentionBias as PairAttentionBias
from .pair_conv import PairAttentionConv as PairAttentionConv
from .pair_conv import PairConv as PairConv
from .pair_encoder import PairEncoder as PairEncoder
from .pair_gnn import PairGNN as PairGNN
from .transformer_lm import TransformerLM as TransformerLM
