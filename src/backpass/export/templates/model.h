{% macro statements(lines) %}
{% for line in lines %}
{{ line }}
{% endfor %}
{% endmacro %}
{% set encoding, link, has = model.encoding, model.link, calls[0].tables %}
{% set categories = "category" in columns.values() | map(attribute="kind") %}
/* Predicts {{ model.task.name | quoted }}. Written by backpass {{ version }}; C99 or C++, with no allocation.

{% include "usage.txt" %}

*/

#include <math.h>
#include <stdint.h>
{% if not has_float %}
#include <float.h>

#if DBL_MANT_DIG < 53
#error "This model needs a 64-bit double. The comment above says why."
#endif
{% for name in ["predict", "in_range"] + ["predict_interval"] * (coverage is not none) + ["category"] * categories %}
#define {{ p }}_{{ name }}_float(...) {{ p }}_cannot_be_computed_in_float
{% endfor %}
{% endif %}
{% if overlong %}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"
{% endif %}

enum {
{% for name, column in columns.items() %}
    {{ P }}_IN_{{ name }} = {{ loop.index0 }}, /* {{ column.name | quoted }}, a {{ column.kind }}{{ ", trained on %.12g to %.12g" % column.extent if column.kind != "category" and column.extent }}{{ "; it is never read" if loop.index0 not in used }} */
{% endfor %}
{% if model.task.decision != "argmax" %}
{% for constant, name in targets.items() %}
    {{ P }}_OUT_{{ constant }} = {{ loop.index0 }}, /* {{ name | quoted }} */
{% endfor %}
{% endif %}
    {{ P }}_INPUTS = {{ columns | length }},
    {{ P }}_OUTPUTS = {{ model.task.outputs }}
};

/* An AVR copies constants to RAM unless they are marked, and reads flash with its own instruction. */
{% set types = tables.values() | map("ctype") | unique | list %}
#ifdef __AVR__
{% if calls[-1].flash + calls[-1].interval_flash > AVR_REACH %}
#error "This model's constants do not fit the 64 KB that an AVR's pointers reach. Train with --max-bytes."
{% endif %}
#include <avr/pgmspace.h>
#define {{ P }}_FLASH PROGMEM
{% for type in types %}
{% set quick = {"float": "float", "char": "byte", "int8_t": "byte", "int16_t": "word", "int32_t": "dword"}.get(type) %}
static inline {{ type }} {{ p }}_read_{{ type }}(const {{ type }} *at) { {{ "return (%s)pgm_read_%s(at);" % (type, quick) if quick else type ~ " value; memcpy_P(&value, at, sizeof value); return value;" }} }
{% endfor %}
#else
#define {{ P }}_FLASH
{% for type in types %}
static inline {{ type }} {{ p }}_read_{{ type }}(const {{ type }} *at) { return *at; }
{% endfor %}
#endif

/* Tables, row by row. Those about inputs have a row for each input that is read, and a layer has
   one for each unit: its bias, and then its weights. Only the tables that a program uses are linked. */
{% for name, table in tables.items() %}
static const {{ table | ctype }} {{ name }}[] {{ P }}_FLASH = {{ table | initialiser }};
{% endfor %}
{% set c = calls[0] %}
{% if categories %}

static inline int {{ p }}_is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* The level of a text, or -1 if it is new, or -2 if it is missing. */
static inline int32_t {{ p }}_level(int input, const char *text)
{
    const char *trimmed = text;
    if (!text) return -2;
    while ({{ p }}_is_space(*trimmed)) trimmed++;
{% if "keys" in has %}
    /* Each spelling has a key: its input, its level, and whether any case will do. */
    const char *key = {{ c.name("spellings") }};
    for (int k = 0; k < {{ has["keys"] | length }}; k++) {
        const char *rest = {{ p }}_is_space({{ p }}_read_char(key)) ? text : trimmed;
        int same = {{ c.at("keys", "k") }} == input;
        for (char a; (a = {{ p }}_read_char(key++)) != 0; rest += same) {
            const int folds = (a | 32) >= 'a' && (a | 32) <= 'z' && {{ c.at("keys", "k", 2) }};
            same = same && (a == *rest || (folds && (a ^ 32) == *rest));
        }
        while ({{ p }}_is_space(*rest)) rest++;
        if (same && !*rest) return {{ c.at("keys", "k", 1) }};
    }
{% else %}
    (void)input;
{% endif %}
    return *trimmed ? -1 : -2;
}
{% endif %}
{% if classes %}

/* The UTF-8 name of a class, or NULL if there is no such class. On AVR it lasts until the next call. */
static inline const char *{{ p }}_class_name(int place)
{
    const char *name = {{ c.name("classes") }};
    if (place < 0 || place >= {{ P }}_OUTPUTS) return 0;
    while (place) place -= !{{ p }}_read_char(name++);
#ifdef __AVR__
    static char copy[{{ name_bytes }}];
    name = strcpy_P(copy, name);
#endif
    return name;
}
{% endif %}
{% for c in calls | unique(attribute="real") %}
{% set real, f = c.real, "f" if c.real == "float" else "" %}

static inline void {{ p }}_layer{{ f }}(const {{ real }} *w, const {{ real }} *x, int inputs, {{ real }} *y, int units)
{
    for (int j = 0; j < units; j++) {
        {{ real }} net = {{ p }}_read_{{ real }}(w++);
        for (int i = 0; i < inputs; i++) net += {{ p }}_read_{{ real }}(w++) * x[i];
        y[j] = net;
    }
}
{% for name, formula in activations.items() %}

static inline void {{ p }}_{{ name }}{{ f }}({{ real }} *y, int units)
{
    for (int j = 0; j < units; j++) y[j] = {{ formula.format(x="y[j]", f=f) }};
}
{% endfor %}
{% if model.task.activation == "softmax" %}

static inline void {{ p }}_softmax{{ f }}({{ real }} *y, int units)
{
    {{ real }} peak = y[0], total = 0;
    for (int j = 1; j < units; j++) peak = y[j] > peak ? y[j] : peak;
    for (int j = 0; j < units; j++) total += y[j] = exp{{ f }}(y[j] - peak);
    for (int j = 0; j < units; j++) y[j] /= total;
}
{% endif %}
{% endfor %}
{% for c in calls %}
{% set T, s, real, code = c.ctype, c.suffix, c.real, c.formulas(encoding) %}
{% set f, real_f = "f" if T == "float" else "", "f" if real == "float" else "" %}
{% set raw = "in[%s]" % (c.at("used", "i") if "used" in has else "i") %}

/* ---- The calls in {{ T }} ---- */
{% if categories %}

/* The value of a category's input, from UTF-8 text. NULL or "" is missing, and new text is -1. */
static inline {{ T }} {{ p }}_category{{ s }}(int input, const char *text)
{
    const int32_t level = {{ p }}_level(input, text);
    return level < -1 ? ({{ T }})NAN : ({{ T }})level;
}
{% endif %}

static inline {{ T }} {{ p }}_value{{ s }}(const {{ T }} *in, int i)
{
{% if "levels" in has or "missing" in has %}
    const {{ T }} value = {{ raw }};
{% if "levels" in has %}
    /* How many levels the input has, or -1 for a number; and the level of a missing value. */
    const int32_t count = {{ c.at("levels", "i") }}, blank = {{ c.at("levels", "i", 1) }};
    if (count >= 0) return ({{ T }})(isnan(value) ? blank : value >= 0 && value < ({{ T }})count ? (int32_t)value : -1);
{% endif %}
{{ statements(code.known[0]) | indent(4, true) if code.known[0] }}    return {{ code.known[1] }};
{% else %}
    return {{ raw }};
{% endif %}
}

/* The centre comes off first, so that an offset costs no more digits than it did in the input. */
static inline {{ T }} {{ p }}_z{{ s }}(const {{ T }} *in, int i)
{
    const {{ T }} value = {{ p }}_value{{ s }}(in, i), centre = {{ c.at("scaling", "i") }}, scale = {{ c.at("scaling", "i", 1) }};
{{ statements(code.z[0]) | indent(4, true) }}    return {{ code.z[1] }};
}
{% if encoding.grids %}

/* How many of the rising cuts lie below a value. */
static inline int {{ p }}_below{{ s }}(const {{ T }} *cuts, int count, {{ T }} value)
{
    int below = 0;
    while (below < count && {{ p }}_read_{{ T }}(cuts + below) < value) below++;
    return below;
}
{% endif %}

/* The mean of the networks' outputs{{ ", standardised" if not model.task.decision }}. It leaves their inputs in x. */
static inline void {{ p }}_mean{{ s }}(const {{ T }} *in, {{ real }} *x, {{ T }} *out)
{
    {{ real }} {{ c.buffers | join("[%d], " % c.widest) }}[{{ c.widest }}];
{% for group, (lines, result) in zip(encoding.groups, code.groups) %}
{% set name, reads = group.block.name(), group.block.reads %}
    for (int n = 0; n < {{ group.places | length }}; n++) {
        const {{ T }} {{ reads }} = {{ p }}_{{ reads }}{{ s }}(in, {{ c.at(name ~ "_places", "n") }});
{% for constant in c.row(name ~ "_constants", "n") %}
        const {{ T }} c{{ loop.index0 }} = {{ constant }};
{% endfor %}
{{ statements(lines) | indent(8, true) if lines }}        x[{{ c.at(name ~ "_places", "n", 1) }}] = ({{ real }}){{ result }};
    }
{% endfor %}
{% for (grid, part), (lines, cell) in zip(encoding.grids, code.grids) %}
{% set cells, means, count = "grid%d_cells" % loop.index, "grid%d_means" % loop.index, grid.cells | length %}
    { /* A cell's row of means, or zeros if it is not among the rising cells. */
{{ statements(lines) | indent(8, true) if lines }}        const int32_t cell = {{ cell }};
        int32_t low = 0, high = {{ count }};
        while (low < high) {
            const int32_t middle = low + (high - low) / 2;
            if ({{ c.at(cells, "middle") }} < cell) low = middle + 1; else high = middle;
        }
        const int found = low < {{ count }} && {{ c.at(cells, "low") }} == cell;
        for (int k = 0; k < {{ grid.width }}; k++) x[{{ part.start }} + k] = found ? ({{ real }}){{ c.at(means, "low", "k") }} : 0;
    }
{% endfor %}
{% for member, share in zip(model.members, model.shares) %}
{% set m, first = loop.index, loop.first %}
{% for units in member.sizes[1:] %}
{% set y, before = loop.cycle("a", "b"), "x" if loop.first else loop.cycle("b", "a") %}
{% set layer, activation = "net%d_layer%d" % (m, loop.index), member.output if loop.last else member.hidden %}
    {{ p }}_layer{{ real_f }}({{ c.name(layer) }}, {{ before }}, {{ has[layer].shape[1] - 1 }}, {{ y }}, {{ units }});
{% if activation != "identity" %}
    {{ p }}_{{ activation }}{{ real_f }}({{ y }}, {{ units }});
{% endif %}
{% if loop.last %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] {{ "=" if first else "+=" }} {{ share | number(T) ~ " * " if share != 1 }}({{ T }}){{ y }}[k];
{% endif %}
{% endfor %}
{% endfor %}
}
{% if not model.task.decision %}

/* Target k's value in its own units. */
static inline {{ T }} {{ p }}_output{{ s }}(int k, {{ T }} mean)
{
    {{ T }} value = {{ c.at("targets", "k") }} + {{ c.at("targets", "k", 1) }} * mean;
{% if "logs" in has %}
    if ({{ c.at("logs", "k") }}) value = exp{{ f }}(fmin{{ f }}(value + {{ c.at("shifts", "k") }}, {{ c.at("ceilings", "k") }}));
{% endif %}
{% if "floors" in has %}
    if ({{ c.at("floors", "k") }} && value < 0) value = 0;
{% endif %}
    return value;
}
{% endif %}

/* Reads {{ P }}_INPUTS values and writes {{ P }}_OUTPUTS.{{ " Returns the predicted class." if classes }} It keeps no state. */
static inline {{ "int" if classes else "void" }} {{ p }}_predict{{ s }}(const {{ T }} *in, {{ T }} *out)
{
    {{ real }} x[{{ encoding.width }}];
    {{ p }}_mean{{ s }}(in, x, out);
{% if not model.task.decision %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] = {{ p }}_output{{ s }}(k, out[k]);
{% elif classes and model.task.threshold is not none %}
    return out[{{ model.task.positive }}] >= {{ model.task.threshold | number(T) }} ? {{ model.task.positive }} : {{ 1 - model.task.positive }};
{% elif classes %}
    int best = 0;
    for (int k = 1; k < {{ P }}_OUTPUTS; k++) best = out[k] > out[best] ? k : best;
    return best;
{% endif %}
}
{% if coverage %}

/* Writes the predictions, and the ends of intervals that hold {{ "%g" % (100 * coverage) }}% of the true values. */
static inline void {{ p }}_predict_interval{{ s }}(const {{ T }} *in, {{ T }} *out, {{ T }} *lower, {{ T }} *upper)
{
    {{ T }} size[{{ P }}_OUTPUTS] = {0};
    {{ real }} x[{{ encoding.width }}];
    {{ p }}_mean{{ s }}(in, x, out);
{% if "noise" in has %}
{% set next = c.read("noise", "w++") %}
    /* For each hidden unit of the network that tells an error's size: its bias, and its weights in and out. */
    for (const {{ T }} *w = {{ c.name("noise") }}; w < {{ c.name("noise") }} + {{ has.noise.size }};) {
        {{ T }} net = {{ next }};
        for (int i = 0; i < {{ has.noise.shape[1] - 1 - 2 * model.task.outputs }}; i++) net += {{ next }} * ({{ T }})x[i];
        for (int k = 0; k < {{ P }}_OUTPUTS; k++) net += {{ next }} * out[k];
        for (int k = 0; k < {{ P }}_OUTPUTS; k++) size[k] += {{ next }} * tanh{{ f }}(net);
    }
{% endif %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) {
        out[k] = {{ p }}_output{{ s }}(k, out[k]);
        const {{ T }} unit = {{ c.at("logs", "k") ~ " ? out[k] : " if "logs" in has }}{{ c.at("targets", "k", 1) }};
        size[k] = exp{{ f }}(size[k]{{ " + " ~ c.at("noise_biases", "k") if "noise" in has }}) * unit;
{% for end in ["lower[k]", "upper[k]"] %}
        {{ end }} = out[k] + {{ c.at("ends", "k", loop.index0) }} * size[k];
{% if "bounds" in has %}
{% for beyond in "<>" %}
{% set bound = c.at("bounds", "k", loop.index0) %}
        if ({{ end }} {{ beyond }} {{ bound }} && !(out[k] {{ beyond }} {{ bound }})) {{ end }} = {{ bound }};
{% endfor %}
{% endif %}
{% if "floors" in has %}
        if ({{ c.at("floors", "k") }} && {{ end }} < 0) {{ end }} = 0;
{% endif %}
{% endfor %}
    }
}
{% endif %}

/* 1 if every input that is read is of a kind and a size that training saw. Otherwise a prediction is a guess. */
static inline int {{ p }}_in_range{{ s }}(const {{ T }} *in)
{
    for (int i = 0; i < {{ used | length }}; i++) {
        const {{ T }} value = {{ p }}_value{{ s }}(in, i);
{% for sentinel in c.row("sentinels", "i") %}
        if (value == {{ sentinel }}) continue;
{% endfor %}
        if (isnan({{ raw }}) || isnan(value) ? !{{ c.at("gaps", "i") }}
            : value < {{ c.at("ranges", "i") }} || value > {{ c.at("ranges", "i", 1) }}) return 0;
    }
    return 1;
}
{% endfor %}
{% if overlong %}

#pragma GCC diagnostic pop
{% endif %}
