"""The text of `help()` that the two estimators share."""

PARAMETERS = """\
hidden_layer_sizes : int or sequence of int, optional
    The units in each hidden layer; () gives a linear model. By default Adam and SGD get two
    layers of 48 to 96, and the other solvers one of 10 or 32.
activation : {"relu", "silu", "tanh", "logistic", "identity"}, optional
    Of the hidden layers. By default SiLU and ReLU members take turns, and the full-batch
    solvers use tanh.
solver : {"adam", "sgd", "rprop", "lbfgs", "lm", "bayesian"}, default="adam"
    The first two train on mini-batches, and the rest on all rows at once. "lm" is
    Levenberg–Marquardt, and "bayesian" the same with weight decay estimated from the data.
members : int, optional
    How many networks are averaged. By default 8, or fewer past 30,000 rows, plus some linear
    and Bayesian ones. 1 gives one plain network, and is the default for "sgd" and for a model
    that starts with `partial_fit`.
max_bytes : int, optional
    The most bytes for the constants in the model's float C header. The ensemble that the other
    settings describe then teaches one small network, which is the model. It cannot be trained
    further by `partial_fit` or `warm_start`.
alpha : float, optional
    The strength of an L2 penalty as in scikit-learn, so its effect depends on the units of X, y
    and `sample_weight`. The default decay does not. "bayesian" finds its own.
learning_rate : {"adaptive", "constant", "invscaling"}, default="adaptive"
    For "adam" and "sgd". "adaptive" is a warm-up and then cosine decay. "invscaling" divides
    the rate of "sgd" by (rows seen + 1) ** `power_t`; for "adam" it is "adaptive".
learning_rate_init : float, optional
    The highest learning rate of "adam" and "sgd", or the first step of "rprop".
power_t : float, default=0.5
    The exponent of "invscaling".
momentum : float, default=0.9
    For "sgd".
nesterovs_momentum : bool, default=False
    For "sgd": whether the momentum is Nesterov's.
beta_1 : float, default=0.9
    For "adam": the decay of the gradient's running mean.
beta_2 : float, default=0.95
    For "adam": the decay of the squared gradient's running mean.
epsilon : float, default=1e-8
    For "adam": added to the divisor, to keep it from 0.
batch_size : int or "auto", optional
    Rows in a mini-batch, for "adam" and "sgd". By default 64 to 256, by the number of rows.
shuffle : bool, default=True
    For "adam" and "sgd": whether each epoch takes the rows in a new order.
max_iter : int, optional
    The most epochs. With `early_stopping=False`, "adam" and "sgd" run exactly so many.
max_fun : int, optional
    For "lbfgs": stop, with a warning, once the loss has been evaluated so many times.
tol : float, optional
    The full-batch solvers stop once the gradient's norm is below this; 1e-9 by default.
early_stopping : bool, optional
    Whether each member holds rows out, and keeps the epoch that did best on them. By default
    it does from 40 rows up (or fewer, in a default fit), except with "bayesian".
validation_fraction : float, optional
    The fraction of rows that each member holds out. By default a quarter with 8 members, and
    an eighth with 6 or fewer, but at most 20,000 rows. 0 holds none out.
n_iter_no_change : int, optional
    Stop after so many epochs without a new lowest loss. `np.inf` means never.
warm_start : bool, default=False
    Whether `fit` goes on from the fitted weights, with the same encoding and members.
random_state : int, RandomState or None, default=None
    Decides the starting weights, the held-out rows and the order of the batches.
n_jobs : int, optional
    The most cores to use, in `fit` and in `predict`; all by default. It never changes a result.
verbose : bool, default=False
    Whether to show a progress bar."""

ATTRIBUTES = """\
model_ : Model
    The ensemble. `model_.members` are its networks, and `model_.shares` their weights.
runs_ : list of Run
    How the training of each member went.
loss_curve_, validation_loss_curve_ : list of float
    The first member's loss in each epoch, on scaled targets.
validation_scores_ : list of float or None
    With `early_stopping=True`, the first member's accuracy or R² on its held-out rows in each
    epoch; the R² of logarithms, if those are learned. Otherwise None.
best_validation_score_ : float or None
    The highest of those.
loss_, best_loss_ : float
    The last and the lowest value of `loss_curve_`.
n_iter_ : int
    The first member's epochs in the latest call.
stop_reason_ : Reason
    Why it stopped, or "diverged" if any member did.
n_layers_, n_outputs_, out_activation_
    The first member's number of layers and of outputs, and its output activation.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if they had any."""


def documented(cls: type) -> None:
    """Fill these texts into a class's docstring."""
    text = cls.__doc__ or ""
    cls.__doc__ = text.replace("{parameters}", PARAMETERS).replace("{attributes}", ATTRIBUTES)
