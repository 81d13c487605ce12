"""What the passes work on: a table of patterns, and a network's layers with room for one tile."""

from enum import IntEnum

from backpass.engine.machine.memory import (
    Array,
    Indices,
    Integers,
    OtherReals,
    Reals,
    Struct,
    struct,
)


class Goal(IntEnum):
    """How far a tile of patterns is taken."""

    OUTPUTS = 0
    LOSS = 1
    GRADIENT = 2
    JACOBIAN = 3


@struct
class Table(Struct):
    """The caller's array, read where it lies: either dtype, any strides."""

    values: Reals
    other_values: OtherReals  # the same address
    is_other: bool
    row_step: int
    column_step: int


@struct
class Patterns(Struct):
    count: int
    X: Table
    T: Table
    weighted: bool
    sample_weight: Table
    shuffled: bool
    order: Indices
    outputs: Reals  # where `Goal.OUTPUTS` writes


@struct
class Layer(Struct):
    """A layer of units. Layer 0 is the inputs, and has only `y`."""

    units: int
    fan_in: int
    activation: int
    a: float
    b: float
    W: Reals  # units × fan_in
    bias: Reals
    W_downhill: Reals  # where Σ δ x is summed: −∂J/∂W
    bias_downhill: Reals

    # A value for each unit and each pattern of the tile, laid out as `tiles.arrange` says.
    net: Reals
    y: Reals  # f(net)
    slope: Reals  # f′(net)
    delta: Reals  # shares its memory with `net`
    unit_step: int
    pattern_step: int
    size: int


@struct
class Step(Struct):
    """What a rule of `updates` works on: a range of the weights, after one batch."""

    rule: int  # its address
    size: int
    weights: Reals
    downhill: Reals
    decays: Reals  # each weight's λ; 0 for a bias
    decoupled_decay: bool
    epoch_downhill: Reals  # the epoch's batches added up

    J: float
    number: int  # of this step, from 1
    progress: float  # the share of the epoch limit that has passed
    portion: float  # this batch's weight in `epoch_downhill`; 0 if that is not needed

    # What the rule remembers.
    first: Reals
    second: Reals
    third: Reals
    previous_J: float

    # Its settings.
    rate: float
    momentum: float
    square_momentum: float
    epsilon: float
    warmup: float
    cosine: bool


@struct
class Shard(Struct):
    """A share of a batch, which one thread works through a tile at a time."""

    layers: Array[Layer]
    depth: int  # the number of the output layer
    lanes: int
    capacity: int  # patterns in a full tile
    criterion: int

    # The task.
    patterns: Patterns
    start: int
    stop: int
    goal: int
    gain: float  # multiplies every δ
    fresh: bool  # whether to overwrite the sums in `downhill`, or add to them
    progress: Integers  # how threads agree who does it

    # The results.
    J: float
    downhill: Reals
    size: int  # the number of weights

    # Its part in finishing a batch: a range of the weights.
    first_weight: int
    weight_count: int
    all_sums: Array[Reals]  # every shard's `downhill`
    siblings: int
    step: Step

    # The tile.
    count: int
    columns: int  # `count`, or more where padding to whole vectors is quicker
    held: int  # which rows it already holds; see `tiles.load`
    rows: Integers
    offsets: Integers
    targets: Reals
    importance: Reals  # the sample weight of each target; 0 in padding
    ones: Reals
    zero: Reals
    peak: Reals  # per pattern, for softmax
    total: Reals
