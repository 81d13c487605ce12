{% set task = model.target.task %}
{% set f = "f" if real == "float" else "" %}
{% set kinds = columns | map(attribute="code.kind") | list %}
{% set has_numbers = kinds | reject("eq", "category") | first is defined %}
/* Predicts {{ model.target.name | quoted }}. Written by backpass {{ version }}; C99 or C++, with no allocation.

{% include "usage.txt" %}

*/

#include <math.h>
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
{% for column in columns %}
    {{ P }}_IN_{{ column.constant }} = {{ loop.index0 }}, /* {{ column.code.name | quoted }}, a {{ column.code.kind }}{{ ", trained on %.6g to %.6g" % column.code.extent if column.code.kind != "category" and column.code.extent }} */
{% endfor %}
    {{ P }}_INPUTS = {{ columns | length }},
    {{ P }}_OUTPUTS = {{ outputs }}
};

{% if has_numbers %}
/* A number's centre and scale{{ ", periods" if "periods" in fields }}{{ ", knots" if "ramps" in fields }}{{ "; a category's share of rows for each level" if "category" in fields }}. */
{% else %}
/* Each category's share of rows for each level. */
{% endif %}
static const double {{ p }}_scaling[] = {
{% for column in columns if column.numbers %}
    {{ column.numbers | numbers }}
{% else %}
    0.0,
{% endfor %}
};
{% if fields %}

/* The features of each input.{{ " blank counts from 1, and is the level of a missing value." if "blank" in fields }} */
static const struct {{ p }}_column {
    int {{ fields | join(", ") }};
} {{ p }}_columns[] = {
{% for column in columns %}
    {{ "{" }}{% for field in fields %}{{ column.fields.get(field, 0) }}{{ ", " if not loop.last }}{% endfor %}},
{% endfor %}
};
{% endif %}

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
{% if "category" in fields %}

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
    while (text && (*text == ' ' || (*text >= '\t' && *text <= '\r'))) text++;
    if (!text || !*text) return (double)NAN;
{% if keys %}
    for (unsigned k = 0; k < sizeof keys / sizeof keys[0]; k++) {
        const char *a = keys[k].text, *b = text;
        if (keys[k].input != input) continue;
        for (; *a; a++, b++) {
            int is_letter = (*a | 32) >= 'a' && (*a | 32) <= 'z';
            if (*a != *b && !(keys[k].any_case && is_letter && (*a ^ 32) == *b)) break;
        }
        while (*b == ' ' || (*b >= '\t' && *b <= '\r')) b++;
        if (!*a && !*b) return keys[k].level;
    }
{% endif %}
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

/* The networks' inputs, from raw values. Scaling is in double, so that an offset costs no digits. */
static inline void {{ p }}_encode(const double *in, {{ real }} *x)
{
    const double *c = {{ p }}_scaling;
{% if "ramps" in fields %}
    {{ real }} *ramp = x + {{ model.encoding.plain_width }};
{% endif %}
{% if not has_numbers %}
    *x = 0;
{% endif %}
    for (int i = 0; i < {{ P }}_INPUTS; i++) {
{% if fields %}
        const struct {{ p }}_column *column = &{{ p }}_columns[i];
{% endif %}
        const int missing = isnan(in[i]);
{% if "category" in fields %}
        if (column->category) { /* an unknown level is taken as the average row */
            const double level = missing ? {{ "column->blank - 1" if "blank" in fields else "-1" }} : in[i];
            const int place = level >= 0 && level < column->levels ? (int)level : -1;
            for (int k = 0; k < column->levels; k++, c++)
                *x++ = ({{ real }})(place < 0 ? *c : k == place);
{% if has_numbers %}
            continue;
{% endif %}
        }
{% endif %}
{% if has_numbers %}
        const double z = missing ? 0 : fmax({{ -FARTHEST }}, fmin((in[i] - c[0]) / c[1], {{ FARTHEST }}));
        const {{ real }} plain = ({{ real }})z;
        *x++ = {{ "column->unclipped ? plain : " if "unclipped" in fields }}plain / sqrt{{ f }}(1 + plain * plain / {{ (CLIP * CLIP) | number(real) }});
        c += 2;
{% endif %}
{% if "flagged" in fields %}
        if (column->flagged) *x++ = missing ? 1 : 0;
{% endif %}
{% if "periods" in fields %}
        for (int k = 0; k < column->periods; k++, c++) {
            const double angle = 6.283185307179586 / *c * in[i];
            *x++ = missing ? 0 : ({{ real }})sin(angle);
            *x++ = missing ? 0 : ({{ real }})cos(angle);
        }
{% endif %}
{% if "ramps" in fields %}
        for (int k = 0; k < column->ramps; k++, c++)
            *ramp++ = z <= c[0] ? 0 : z >= c[1] ? 1 : ({{ real }})((z - c[0]) / (c[1] - c[0]));
        if (column->ramps) c++;
{% endif %}
    }
}

static inline void {{ p }}_layer(const {{ real }} *w, const {{ real }} *x, int inputs, {{ real }} *y, int units)
{
    for (int j = 0; j < units; j++) {
        {{ real }} net = *w++;
        for (int i = 0; i < inputs; i++) net += *w++ * x[i];
        y[j] = net;
    }
}
{% set formulas = {
    "tanh": "tanh" ~ f ~ "(y[j])",
    "logistic": "1 / (1 + exp" ~ f ~ "(-y[j]))",
    "relu": "y[j] > 0 ? y[j] : 0",
    "silu": "y[j] / (1 + exp" ~ f ~ "(-y[j]))",
} %}
{% set used = model.members | selectattr("sizes.2", "defined") | map(attribute="hidden") | list + [model.target.output] %}
{% for name, formula in formulas.items() if name in used %}

static inline void {{ p }}_{{ name }}({{ real }} *y, int units)
{
    for (int j = 0; j < units; j++) y[j] = {{ formula }};
}
{% endfor %}
{% if "softmax" in used %}

static inline void {{ p }}_softmax({{ real }} *y, int units)
{
    {{ real }} peak = y[0], total = 0;
    for (int j = 1; j < units; j++) peak = y[j] > peak ? y[j] : peak;
    for (int j = 0; j < units; j++) total += y[j] = exp{{ f }}(y[j] - peak);
    for (int j = 0; j < units; j++) y[j] /= total;
}
{% endif %}

/* Reads {{ P }}_INPUTS values and writes {{ P }}_OUTPUTS.{{ " Returns the likeliest class." if classes }} It keeps no state. */
static inline {{ "int" if classes else "void" }} {{ p }}_predict(const double *in, double *out)
{
{% if task == "regression" %}
    static const double centre[] = {{ "{" }}{{ (model.target.centre | numbers)[:-1] }}};
    static const double scale[] = {{ "{" }}{{ (model.target.scale | numbers)[:-1] }}};
{% endif %}
    {{ real }} x[{{ model.encoding.width }}], a[{{ widest }}]{{ ", b[%d]" % widest if buffers > 1 }};
    {{ p }}_encode(in, x);
{% for member, share in zip(model.members, model.shares) %}
{% set m, first = loop.index, loop.first %}

{% for units in member.sizes[1:] %}
{% set y, before = loop.cycle("a", "b"), "x" if loop.first else loop.cycle("b", "a") %}
{% set activation = member.output if loop.last else member.hidden %}
    {{ p }}_layer({{ p }}_net{{ m }}_layer{{ loop.index }}, {{ before }}, {{ member.sizes[loop.index0] }}, {{ y }}, {{ units }});
{% if activation != "identity" %}
    {{ p }}_{{ activation }}({{ y }}, {{ units }});
{% endif %}
{% if loop.last %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] {{ "=" if first else "+=" }} {{ share | number ~ " * " if share != 1 }}(double){{ y }}[k];
{% endif %}
{% endfor %}
{% endfor %}
{% if task == "regression" %}

    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] = centre[k] + scale[k] * out[k];
{% elif classes %}

    int best = 0;
    for (int k = 1; k < {{ P }}_OUTPUTS; k++) best = out[k] > out[best] ? k : best;
    return best;
{% endif %}
}
{% if overlong %}

#pragma GCC diagnostic pop
{% endif %}
