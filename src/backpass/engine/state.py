"""What the passes work on: a table of patterns, and a network's layers with room for one tile."""

from enum import IntEnum

from backpass.engine.machine import memory
from backpass.engine.machine.memory import Array, Integers, Reals, Struct, struct


class Goal(IntEnum):
    """What a pass over the patterns computes."""

    OUTPUTS = 0
    LOSS = 1
    GRADIENT = 2
    JACOBIAN = 3


@struct
class StridedArray(Struct):
    """The caller's array, read in place. It may have either dtype and any strides."""

    values: Reals
    other_values: memory.OtherReals  # the same address
    is_other: bool
    row_step: int
    column_step: int


@struct
class Patterns(Struct):
    count: int
    X: StridedArray
    T: StridedArray
    weighted: bool
    sample_weight: StridedArray
    shuffled: bool
    order: memory.Indices
    outputs: Reals  # where `Goal.OUTPUTS` writes

    # For `lookup`: a pattern is this many entries, with their values in X. Both are contiguous.
    entries: int
    positions: Integers


@struct
class Layer(Struct):
    """A layer of units. Layer 0 is the inputs, and has only `y`."""

    units: int
    fan_in: int
    activation: int  # from `activations.ACTIVATION_CODES`
    a: float  # a and b are the constants of a·tanh(b·net)
    b: float
    W: Reals  # units × fan_in
    bias: Reals
    W_negative_gradient: Reals  # where Σ δ x is summed: −∂J/∂W
    bias_negative_gradient: Reals

    # A value for each unit and each pattern of the tile, laid out as `tiles.arrange` says.
    net: Reals
    y: Reals  # f(net)
    slope: Reals  # f′(net)
    delta: Reals  # shares its memory with `net`
    unit_step: int
    pattern_step: int
    size: int

    custom: int  # the address of the loop of a user's activation


@struct
class Update(Struct):
    """What every rule in `updates` is given after a batch, for one range of the weights."""

    rule: int  # the rule's address
    size: int
    weights: Reals
    negative_gradient: Reals
    decays: Reals  # each weight's λ; 0 for a bias
    decoupled_decay: bool  # whether the rule applies the decay itself, as opposed to J including it

    J: float
    previous_J: float  # set by a rule that compares the two
    step: int  # the number of this update, from 1

    # The learning rate and its schedule.
    rate: float
    warmup: float
    cosine: bool
    elapsed: float  # the fraction of the epoch limit that has passed

    epoch_negative_gradient: Reals  # the sum over the epoch's batches
    batch_weight: float  # this batch's factor in that sum; 0 if the sum is not needed
    penalty_strength: float  # this batch's factor on the gradient of the penalty in J


@struct
class TouchedRows(Struct):
    """The rows of a lookup table that a shard touched in this batch, each with a slot for its sums.

    It is Briggs and Torczon's sparse set: a `count` of 0 empties it, whatever the arrays hold.
    """

    count: int
    met: int  # how many its own patterns touched; other shards read these while it adds theirs
    rows: Integers  # each slot's row
    slots: memory.Indices  # each row's slot
    sums: Reals  # slots × units


@struct
class LazyUpdate(Struct):
    """What a shard needs in `lazy_updates`."""

    update_weights: int  # the address of `descent.update_weights`
    shard_index: int
    all_touched: Array[TouchedRows]  # every shard's
    block_rows: int  # the most rows that are updated at a time
    rows: Integers  # those being updated
    offsets: Integers  # where each of them starts
    vector_count: int
    vectors: Array[Reals]  # the weights, and the rule's state
    packed: Array[Reals]  # those rows of each vector
    update: Update  # on the packed rows
    epoch_negative_gradient: Reals


@struct
class Shard(Struct):
    """A part of a batch, which one thread processes a tile at a time."""

    layers: Array[Layer]
    weights: Reals  # the flat vector that they point into
    depth: int  # the index of the output layer
    lanes: int
    capacity: int  # patterns in a full tile
    gradient_tile: int  # the same, or the batch size if each tile updates the weights in place
    loss: int  # its position in `losses.LOSSES`

    # The work to do.
    patterns: Patterns
    start: int
    stop: int
    goal: int
    delta_scale: float  # multiplies every δ
    overwrite: bool  # whether to overwrite `negative_gradient`, or add to it
    status: Integers  # one `ShardStatus`, which threads read and write atomically

    # The results.
    J: float
    negative_gradient: Reals
    size: int  # the number of weights

    # The range of the weights that this shard updates after a batch.
    first_weight: int
    weight_count: int
    all_sums: Array[Reals]  # every shard's `negative_gradient`
    shard_count: int
    update: Update

    # The tile.
    memory: Reals  # the one block that holds its arrays, and those of the layers
    count: int
    columns: int  # `count`, or more where padding to whole vectors is quicker
    loaded_start: int  # the first row that the tile holds, or `tiles.NOT_LOADED`
    rows: Integers
    offsets: Integers
    targets: Reals
    sample_weight: Reals  # one for each target; 0 in padding
    ones: Reals
    zero: Reals
    peak: Reals  # for softmax: each pattern's largest net
    total: Reals  # for softmax: each pattern's sum of exponentials

    # A first layer that looks its inputs up. All are 0 if it multiplies them out.
    look_up: int  # the address of that entry in `lookup`
    accumulate_rows: int  # likewise
    table_size: int  # the number of weights in its table
    lazy: bool  # whether the table's sums go to `touched`
    touched: TouchedRows
    lazy_update: LazyUpdate

    custom_loss: int  # the address of the loop of a user's loss, or 0
