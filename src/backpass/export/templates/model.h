{% set f = "f" if real == "float" else "" %}
/* Predicts {{ model.task.name | quoted }}. Written by backpass {{ version }}; C99 or C++, with no allocation.

{% include "usage.txt" %}

*/

#include <math.h>
{% if grids %}
#include <stdint.h>
{% endif %}
{% if needs_64_bits %}
#include <float.h>

#if DBL_MANT_DIG < 53
#error "This model needs a 64-bit double."
#endif
{% endif %}
{% if overlong %}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"
{% endif %}

enum {
{% for name, column in columns.items() %}
    {{ P }}_IN_{{ name }} = {{ loop.index0 }}, /* {{ column.name | quoted }}, a {{ column.kind }}{{ ", trained on %.6g to %.6g" % column.extent if column.kind != "category" and column.extent }} */
{% endfor %}
{% if model.task.decision != "argmax" %}
{% for constant, name in targets.items() %}
    {{ P }}_OUT_{{ constant }} = {{ loop.index0 }}, /* {{ name | quoted }} */
{% endfor %}
{% endif %}
    {{ P }}_INPUTS = {{ columns | length }},
    {{ P }}_OUTPUTS = {{ model.task.outputs }}
};

/* Each input's centre and scale{{ ", and the values that mean something else" if scaling.shape[1] > 2 }}. */
static const double {{ p }}_scaling[][{{ scaling.shape[1] }}] = {
{% for row in scaling %}
    {{ "{" }}{{ (row | numbers)[:-1] }}},
{% endfor %}
};

/* For each unit, its bias and then its weights. */
{% for layers in networks %}
{% set member = loop.index %}
{% for W, b in layers %}
static const {{ real }} {{ p }}_net{{ member }}_layer{{ loop.index }}[] = {
{% for weights, bias in zip(W, b) %}
    {{ ([bias] + weights.tolist()) | numbers(real) }}
{% endfor %}
};
{% endfor %}
{% endfor %}
{% if levels %}

/* The value of a category's input, from UTF-8 text. NULL or "" is missing, and new text is -1. */
static inline double {{ p }}_category(int input, const char *text)
{
{% if keys %}
    static const struct { const char *text; int input, level, any_case; } keys[] = {
{% for constant, text, level, folds in keys %}
        {{ "{" }}{{ text | literal }}, {{ P }}_IN_{{ constant }}, {{ level }}, {{ folds | int }}},
{% endfor %}
    };
{% else %}
    (void)input;
{% endif %}
    const char *trimmed = text;
    while (trimmed && (*trimmed == ' ' || (*trimmed >= '\t' && *trimmed <= '\r'))) trimmed++;
    if (!text) return (double)NAN;
{% if keys %}
    for (unsigned k = 0; k < sizeof keys / sizeof keys[0]; k++) {
        const char *a = keys[k].text, *b = *a == ' ' || (*a >= '\t' && *a <= '\r') ? text : trimmed;
        if (keys[k].input != input) continue;
        for (; *a; a++, b++) {
            int is_letter = (*a | 32) >= 'a' && (*a | 32) <= 'z';
            if (*a != *b && !(keys[k].any_case && is_letter && (*a ^ 32) == *b)) break;
        }
        while (*b == ' ' || (*b >= '\t' && *b <= '\r')) b++;
        if (!*a && !*b) return keys[k].level;
    }
{% endif %}
    if (!*trimmed) return (double)NAN;
    return -1;
}
{% endif %}
{% if classes %}

/* The UTF-8 name of a class, or NULL if there is no such class. */
static inline const char *{{ p }}_class_name(int place)
{
    static const char *const names[] = {
{% for name in classes %}
        {{ name | literal }},
{% endfor %}
    };
    return place >= 0 && place < {{ P }}_OUTPUTS ? names[place] : 0;
}
{% endif %}

{% set raw = not levels and not known[0] and not grids %}
{% if not raw %}
static inline double {{ p }}_value(const double *in, int i)
{
    const double value = in[i]{{ ", *c = %s_scaling[i]" % p if known[0] }};
{% if levels %}
    /* How many levels each input has, or -1 for a number; and the level of a missing value. */
    static const int levels[][2] = {{ "{" }}{% for count, blank in levels %}{{ "{" }}{{ count }}, {{ blank }}}, {% endfor %}};
    if (levels[i][0] >= 0)
        return isnan(value) ? levels[i][1] : value >= 0 && value < levels[i][0] ? (int)value : -1;
{% endif %}
{% for line in known[0] %}
    {{ line }}
{% endfor %}
    return {{ known[1] }};
}

{% endif %}
static inline double {{ p }}_z(const double *in, int i)
{
    const double value = {{ "in[i]" if raw else p ~ "_value(in, i)" }}, *c = {{ p }}_scaling[i];
{% for line in standardised[0] %}
    {{ line }}
{% endfor %}
    return {{ standardised[1] }};
}

{% if grids %}
/* How many of the rising cuts lie below a value. */
static inline int {{ p }}_below(const double *cuts, int count, double value)
{
    int below = 0;
    while (below < count && cuts[below] < value) below++;
    return below;
}

/* Copies a cell's row of means to x, or zeros if the cell is not among the rising cells. */
static inline void {{ p }}_means(const int32_t *cells, int32_t count, const float *means, int width, int32_t cell, {{ real }} *x)
{
    int32_t low = 0, high = count;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (cells[middle] < cell) low = middle + 1; else high = middle;
    }
    for (int k = 0; k < width; k++) x[k] = low < count && cells[low] == cell ? ({{ real }})means[low * width + k] : 0;
}

{% endif %}
/* The networks' inputs, from raw values. This is in double, so that an offset costs no digits. */
static inline void {{ p }}_encode(const double *in, {{ real }} *x)
{
{% for group, (lines, result) in groups %}
{% set name, count = group.block.name(), group.constants | length %}
    static const struct {{ p }}_{{ name }}_feature { int input, place;{{ " double c[%d];" % count if count }} } {{ name }}[] = {
{% for column, place in zip(group.columns, group.places) %}
        {{ "{" }}{{ column }}, {{ place }}{{ ", {%s}" % (group.constants.T[loop.index0] | numbers)[:-1] if count }}},
{% endfor %}
    };
    for (const struct {{ p }}_{{ name }}_feature *f = {{ name }}; f < {{ name }} + {{ group.places | length }}; f++) {
        const double {{ group.block.reads }} = {{ "in[f->input]" if raw and group.block.reads == "value" else "%s_%s(in, f->input)" % (p, group.block.reads) }};
{% for line in lines %}
        {{ line }}
{% endfor %}
        x[f->place] = ({{ real }}){{ result }};
    }
{% endfor %}
{% for grid, place, (lines, cell) in grids %}
    {
        static const int32_t cells[] = {
    {{ grid.cells.tolist() | join(", ") | wordwrap(96, wrapstring="\n    ") }}
        };
        static const float means[] = {
    {{ grid.features.ravel() | numbers("float") }}
        };
{% for line in lines %}
        {{ line }}
{% endfor %}
        {{ p }}_means(cells, {{ grid.cells | length }}, means, {{ grid.width }}, (int32_t){{ cell }}, x + {{ place }});
    }
{% endfor %}
}

static inline void {{ p }}_layer(const {{ real }} *w, const {{ real }} *x, int inputs, {{ real }} *y, int units)
{
    for (int j = 0; j < units; j++) {
        {{ real }} net = *w++;
        for (int i = 0; i < inputs; i++) net += *w++ * x[i];
        y[j] = net;
    }
}
{% for name, formula in formulas.items() %}

static inline void {{ p }}_{{ name }}({{ real }} *y, int units)
{
    for (int j = 0; j < units; j++) y[j] = {{ formula.format(x="y[j]", f=f) }};
}
{% endfor %}
{% if model.task.activation == "softmax" %}

static inline void {{ p }}_softmax({{ real }} *y, int units)
{
    {{ real }} peak = y[0], total = 0;
    for (int j = 1; j < units; j++) peak = y[j] > peak ? y[j] : peak;
    for (int j = 0; j < units; j++) total += y[j] = exp{{ f }}(y[j] - peak);
    for (int j = 0; j < units; j++) y[j] /= total;
}
{% endif %}

/* The mean of the networks' outputs{{ ", standardised" if not model.task.decision }}. It leaves their inputs in x. */
static inline void {{ p }}_mean(const double *in, {{ real }} *x, double *out)
{
    {{ real }} a[{{ widest }}]{{ ", b[%d]" % widest if buffers > 1 }};
    {{ p }}_encode(in, x);
{% for member, share in zip(model.members, model.shares) %}
{% set m, first = loop.index, loop.first %}

{% for units in member.sizes[1:] %}
{% set y, before = loop.cycle("a", "b"), "x" if loop.first else loop.cycle("b", "a") %}
{% set activation = member.output if loop.last else member.hidden %}
    {{ p }}_layer({{ p }}_net{{ m }}_layer{{ loop.index }}, {{ before }}, {{ networks[m - 1][loop.index0][0].shape[1] }}, {{ y }}, {{ units }});
{% if activation != "identity" %}
    {{ p }}_{{ activation }}({{ y }}, {{ units }});
{% endif %}
{% if loop.last %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] {{ "=" if first else "+=" }} {{ share | number ~ " * " if share != 1 }}(double){{ y }}[k];
{% endif %}
{% endfor %}
{% endfor %}
}
{% set link, learned = model.link, model.learned_task %}
{% macro table(name, values) %}static const double {{ name }}[] = {{ "{" }}{{ (values | numbers)[:-1] }}};{% endmacro %}
{% if not model.task.decision %}

/* Target k's value in its own units. */
static inline double {{ p }}_output(int k, double mean)
{
    {{ table("centre", learned.centre) }}
    {{ table("scale", learned.scale) }}
    double value = centre[k] + scale[k] * mean;
{% if link and true in link.logs %}
    {{ table("shift", link.shifts) }}
    static const char in_logs[] = {{ "{" }}{{ link.logs | map("int") | join(", ") }}};
    if (in_logs[k]) value = exp(fmin(value + shift[k], {{ largest_log }}));
{% endif %}
{% if link and true in link.floors %}
    {{ table("lowest", link.lowest) }}
    if (value < lowest[k]) value = lowest[k];
{% endif %}
    return value;
}
{% endif %}

/* Reads {{ P }}_INPUTS values and writes {{ P }}_OUTPUTS.{{ " Returns the predicted class." if classes }} It keeps no state. */
static inline {{ "int" if classes else "void" }} {{ p }}_predict(const double *in, double *out)
{
    {{ real }} x[{{ model.encoding.width }}];
    {{ p }}_mean(in, x, out);
{% if not model.task.decision %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] = {{ p }}_output(k, out[k]);
{% elif classes and model.task.threshold is not none %}
    return out[{{ model.task.positive }}] >= {{ model.task.threshold | number }} ? {{ model.task.positive }} : {{ 1 - model.task.positive }};
{% elif classes %}
    int best = 0;
    for (int k = 1; k < {{ P }}_OUTPUTS; k++) best = out[k] > out[best] ? k : best;
    return best;
{% endif %}
}
{% if coverage %}

/* Writes the predictions, and the ends of intervals that hold {{ "%g" % (100 * coverage) }}% of the true values. */
static inline void {{ p }}_predict_interval(const double *in, double *out, double *lower, double *upper)
{
    {{ table("below", ends[0]) }}
    {{ table("above", ends[1]) }}
    {{ table("scale", learned.scale) }}
    {{ table("lowest", link.lowest) }}
    static const char in_logs[] = {{ "{" }}{{ link.logs | map("int") | join(", ") }}};
    double size[{{ P }}_OUTPUTS] = {0};
    {{ real }} x[{{ model.encoding.width }}];
    {{ p }}_mean(in, x, out);
{% if noise %}
{% set (W, b), (V, c) = noise %}
    /* For each hidden unit of the network that tells an error's size: its bias, and its weights in and out. */
    static const double noise[] = {
{% for j in range(b | length) %}
    {{ ([b[j]] + W[j].tolist() + V.T[j].tolist()) | numbers }}
{% endfor %}
    };
    {{ table("bias", c) }}
    for (const double *w = noise; w < noise + sizeof noise / sizeof *noise;) {
        double net = *w++;
        for (int i = 0; i < {{ W.shape[1] - model.task.outputs }}; i++) net += *w++ * (double)x[i];
        for (int k = 0; k < {{ P }}_OUTPUTS; k++) net += *w++ * out[k];
        for (int k = 0; k < {{ P }}_OUTPUTS; k++) size[k] += *w++ * tanh(net);
    }
{% endif %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) {
        out[k] = {{ p }}_output(k, out[k]);
        size[k] = exp(size[k]{{ " + bias[k]" if noise }}) * (in_logs[k] ? out[k] : scale[k]);
        lower[k] = fmax(out[k] + below[k] * size[k], lowest[k]);
        upper[k] = fmax(out[k] + above[k] * size[k], lowest[k]);
    }
}
{% endif %}

/* 1 if every input is of a kind and a size that training saw. Otherwise a prediction is a guess. */
static inline int {{ p }}_in_range(const double *in)
{
    static const struct { double lowest, highest; char may_be_missing; } ranges[] = {
{% for lowest, highest, gaps in ranges %}
        {{ "{" }}{{ lowest | number }}, {{ highest | number }}, {{ gaps | int }}},
{% endfor %}
    };
    for (int i = 0; i < {{ P }}_INPUTS; i++) {
        const double value = {{ "in[i]" if raw else p ~ "_value(in, i)" }};
{% for n in sentinel_places %}
        if (value == {{ p }}_scaling[i][{{ n }}]) continue;
{% endfor %}
        if (isnan(in[i]) || isnan(value) ? !ranges[i].may_be_missing : value < ranges[i].lowest || value > ranges[i].highest) return 0;
    }
    return 1;
}
{% if overlong %}

#pragma GCC diagnostic pop
{% endif %}
