{% set task, tables, networks = model.task, arithmetic.tables, arithmetic.networks %}
{% set is_class, formulas = task.decision == "argmax", features | map(attribute="formula") | list %}
{% macro among(v, values) %}{% for value in values %}{{ v }} == {{ P ~ "_MISSING" if value == -2 ** 31 else value }}{{ " || " if not loop.last }}{% endfor %}{% endmacro %}
{% macro scale(name, decimals) %}#define {{ P }}_{{ "DIVISOR" if decimals < 0 else "SCALE" }}_{{ name }} {{ 10 ** (decimals | abs) ~ "L" if (decimals | abs) <= 9 else "1e%d" % (decimals | abs) }}{% endmacro %}
{% macro table(values) %}{{ values.tolist() | join(", ") | wordwrap(96, wrapstring="\n    ", break_on_hyphens=False) }},{% endmacro %}
/* Predicts {{ task.name | quoted }} in integers only. Written by backpass {{ version }}; C99 or C++.

{% include "integer_usage.txt" %}

*/

#include <stdint.h>

#ifdef __AVR__
{% if flash > AVR_REACH %}
#error "The constants pass the 64 KB of flash that a pointer reaches on AVR. Train with --max-bytes."
{% endif %}
#include <avr/pgmspace.h>
#define {{ P }}_FLASH PROGMEM
#define {{ P }}_READ(at) ((int16_t)pgm_read_word(at))
#else
#define {{ P }}_FLASH
#define {{ P }}_READ(at) (*(at))
#endif

#define {{ P }}_MISSING (-2147483647L - 1)

/* The integer is the value times its scale, or over its divisor. */
{% for name, column, read, levels in inputs if column.kind != "category" %}
{{ scale(name, read.decimals) }}
{% endfor %}
{% for name, target in zip(labels, targets) %}
{{ scale(name, target.decimals) }}
{% else %}
#define {{ P }}_SCALE_PROBABILITY {{ PROBABILITY }}L
{% endfor %}

enum {
{% for name, column, read, levels in inputs %}
    {{ P }}_{{ name }} = {{ loop.index0 }}, /* {{ column.name | quoted }}, a {{ column.kind }}{{ ", trained on %d to %d" % (read.low, read.high) if column.kind != "category" and column.extent }}{{ "; it is never read" if loop.index0 not in model.encoding.used }} */
{% for constant, level in levels.items() %}
        {{ P }}_{{ constant }} = {{ loop.index0 }}, /* {{ level | quoted }} */
{% endfor %}
{% endfor %}
{% for name, label in labels.items() %}
    {{ P }}_{{ name }} = {{ loop.index0 }}, /* {{ label | quoted }} */
{% endfor %}
    {{ P }}_INPUTS = {{ inputs | length }},
    {{ P }}_OUTPUTS = {{ task.outputs }}
};

/* For each unit, the high and low halves of its bias, and then its weights. */
{% for layers in networks %}
{% set m = loop.index %}
{% for layer in layers %}
static const int16_t {{ p }}_net{{ m }}_layer{{ loop.index }}[] {{ P }}_FLASH = {
{% for unit in layer.words %}
    {{ table(unit) }}
{% endfor %}
};
{% endfor %}
{% endfor %}
{% for name, values in tables.items() %}
static const int16_t {{ p }}_{{ name }}_table[] {{ P }}_FLASH = {
    {{ table(values) }}
};
{% endfor %}

static inline int32_t {{ p }}_clamp(int32_t v, int32_t low, int32_t high)
{
    return v < low ? low : v > high ? high : v;
}

/* A unit's sum. Its constants are scaled so that no inputs can overflow it, and the lowest five
   bits of its bias say how far to shift it back. */
static inline int32_t {{ p }}_unit(const int16_t *w, const int16_t *x, int inputs)
{
    int32_t sum = (int32_t){{ P }}_READ(w) * 65536 + (uint16_t){{ P }}_READ(w + 1);
    const uint8_t shift = (uint8_t)(sum & 31);
    for (w += 2; inputs--; w++) sum += (int32_t){{ P }}_READ(w) * *x++;
#ifdef __AVR__ /* which moves a byte as quickly as a bit */
    if (shift & 16) sum >>= 16;
    if (shift & 8) sum >>= 8;
    return sum >> (shift & 7);
#else
    return sum >> shift;
#endif
}
{% if tables %}

/* A curve at u / {{ one }}. Its table has {{ arithmetic.pieces }} straight pieces up to 1, and as many in each octave above. */
static inline int16_t {{ p }}_curve(const int16_t *table, uint32_t u)
{
    for (; u >= {{ 2 * one }}; u >>= 1) table += {{ arithmetic.pieces }};
    table += (uint16_t)u / {{ one // arithmetic.pieces }}u;
    const uint16_t part = (uint16_t)((uint16_t)u * {{ 2 * arithmetic.pieces }}u);
    const int16_t y = {{ P }}_READ(table), rise = (int16_t)({{ P }}_READ(table + 1) - y);
    return (int16_t)(y + (((int32_t)rise * part + 32768) >> 16));
}
{% endif %}
{% macro curve(name, u) %}{{ p }}_curve({{ p }}_{{ name }}_table, {{ u }} < {{ arithmetic.last(name) }} ? {{ u }} : {{ arithmetic.last(name) }}){% endmacro %}
{% if "tanh" in tables %}

static inline int16_t {{ p }}_tanh(int32_t net)
{
    const uint32_t u = (uint32_t)(net < 0 ? -net : net);
    const int16_t y = {{ curve("tanh", "u") }};
    return (int16_t)(net < 0 ? -y : y);
}
{% endif %}
{% if "dip" in tables %}

static inline int32_t {{ p }}_silu(int32_t net)
{
    const uint32_t u = (uint32_t)(net < 0 ? -net : net);
    return (net < 0 ? 0 : net) - {{ curve("dip", "u") }};
}
{% endif %}
{% if "power" in tables %}

/* 2 to the power of net / {{ one }}. */
static inline int32_t {{ p }}_power(int32_t net)
{
    const uint32_t u = (uint32_t){{ p }}_clamp(net, 0, {{ 31 * one - 1 }});
    return (((int32_t){{ p }}_curve({{ p }}_power_table, u % {{ one }} * 2) + 32768) << 15) >> (30 - u / {{ one }});
}
{% endif %}
{% if is_class and task.outputs != 2 %}

/* Turns sums, in powers of two, into probabilities. Returns the place of the largest. */
static inline int {{ p }}_softmax(int32_t *out)
{
    int best = 0;
    for (int k = 1; k < {{ P }}_OUTPUTS; k++) best = out[k] > out[best] ? k : best;
    const int32_t least = out[best] - {{ 16 * one }};
    int32_t total = 0;
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) total += out[k] = {{ p }}_power(out[k] < least ? 0 : out[k] - least);
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] = (out[k] * {{ PROBABILITY }} + total / 2) / total;
    return best;
}
{% elif task.decision %}

static inline int32_t {{ p }}_logistic(int32_t half_net)
{
    return (((int32_t){{ p }}_tanh(half_net) + 32768) * {{ PROBABILITY }} + 32768) >> 16;
}
{% endif %}
{% if "ramp" in formulas %}

/* A number, held between two ends, centred and brought to 16 bits. */
static inline int16_t {{ p }}_ramp(int32_t v, int32_t low, int32_t high, int8_t shift)
{
    v = {{ p }}_clamp(v, low, high) - (low + ((high - low) >> 1));
    return (int16_t)(shift < 0 ? (int16_t)v * (1 << -shift) : v >> shift);
}
{% endif %}
{% if "soft" in formulas %}

/* A number's distance from its centre, softly clipped. */
static inline int16_t {{ p }}_soft(int32_t v, int32_t centre, uint16_t factor, int8_t shift)
{
    uint32_t u = v < centre ? (uint32_t)centre - (uint32_t)v : (uint32_t)v - (uint32_t)centre;
    for (; shift > 0; shift--) u >>= 1;
    for (; shift < 0 && !(u >> 31); shift++) u <<= 1;
    u = (u >> 16) * factor + (((uint32_t)(uint16_t)u * factor + 32768) >> 16);
    const int16_t y = {{ curve("clip", "u") }};
    return (int16_t)(v < centre ? -y : y);
}
{% endif %}
{% if "level" in formulas %}

/* A category's level, or -1 for one that training did not see. */
static inline int16_t {{ p }}_level(int32_t v, int16_t last, int16_t blank)
{
    return (int16_t)(v == {{ P }}_MISSING ? blank : v < 0 || v > last ? -1 : v);
}
{% endif %}

/* The network's inputs. */
static inline void {{ p }}_encode(const int32_t *in, int16_t *x)
{
{% for name, column, read, levels in inputs %}
{% set n, given = loop.index0, "in[%s_%s]" % (P, name) %}
{% set own = features | selectattr("column", "eq", n) | map(attribute="formula") | list %}
{% if own %}
    {
{% if "level" in own %}
        const int16_t level = {{ p }}_level({{ given }}, {{ (levels | length) - 1 }}, {{ read.centre if levels else -1 }});
{% elif "ramp" in own or "soft" in own %}
        const int32_t v = {{ among(given, read.gaps + read.sentinels) }} ? {{ read.centre }} : {{ given }};
{% endif %}
{% for feature in features %}
{% if feature.column == n %}
        x[{{ loop.index0 }}] = {% if feature.formula == "level" %}level < 0 ? {{ feature.constants[1] }} : level == {{ feature.constants[0] }} ? {{ FLAG }} : 0;
{% elif feature.formula in ("gap", "flag") %}{{ among(given, feature.constants or read.gaps) }} ? {{ FLAG }} : 0;
{% else %}{{ p }}_{{ feature.formula }}(v, {{ feature.constants | join(", ") }});
{% endif %}
{% endif %}
{% endfor %}
    }
{% endif %}
{% endfor %}
}

/* Reads {{ P }}_INPUTS values and writes {{ P }}_OUTPUTS.{{ " Returns the predicted class." if is_class }} It keeps no state. */
static inline {{ "int" if is_class else "void" }} {{ p }}_predict(const int32_t *in, int32_t *out)
{
    int16_t x[{{ features | length }}]{% for name, size in buffers.items() if size %}, {{ name }}[{{ size }}]{% endfor %};
{% set several = networks | length > 1 %}
{% if several %}
    int32_t mean[{{ P }}_OUTPUTS] = {0};
{% endif %}
{% if is_class %}
    int best = 0;
{% endif %}
    {{ p }}_encode(in, x);
{% for layers, share in zip(networks, shares) %}
{% set m = loop.index %}

{% for layer in layers %}
{% set units, step = layer.words.shape %}
{% set y, before = loop.cycle("a", "b"), "x" if loop.first else loop.cycle("b", "a") %}
{% set net = "%s_unit(%s_net%d_layer%d + j * %d, %s, %d)" % (p, p, m, loop.index, step, before, step - 2) %}
    for (int j = 0; j < {{ units }}; j++)
{% if loop.last %}
        out[j] = {{ net }};
{% elif layer.activation == "tanh" %}
        {{ y }}[j] = {{ p }}_tanh({{ net }});
{% elif layer.activation == "silu" %}
        {{ y }}[j] = (int16_t){{ p }}_clamp(({{ p }}_silu({{ net }}) + {{ 2 ** layer.shift // 2 }}) >> {{ layer.shift }}, -32767, 32767);
{% else %}
        {{ y }}[j] = (int16_t){{ p }}_clamp({{ net }}, {{ 0 if layer.activation == "relu" else -32767 }}, 32767);
{% endif %}
{% endfor %}
{% if is_class and task.outputs == 2 %}
{% if not several %}
    best = out[0] >= {{ cut }};
{% endif %}
    out[1] = {{ p }}_logistic(out[0]);
    out[0] = {{ PROBABILITY }} - out[1];
{% elif is_class %}
    {{ "best = " if not several }}{{ p }}_softmax(out);
{% elif task.decision %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] = {{ p }}_logistic(out[k]);
{% endif %}
{% if several %}
    for (int k = 0; k < {{ P }}_OUTPUTS; k++) mean[k] += out[k]{{ " * %d" % share if task.decision }};
{% endif %}
{% endfor %}
{% if several %}

    for (int k = 0; k < {{ P }}_OUTPUTS; k++) out[k] = {{ "(mean[k] + 32768) >> 16" if task.decision else "mean[k]" }};
{% if is_class and task.threshold is not none %}
    best = mean[{{ task.positive }}] >= {{ (task.threshold * PROBABILITY * 2 ** 16) | round(0, "ceil") | int }} ? {{ task.positive }} : {{ 1 - task.positive }};
{% elif is_class %}
    for (int k = 1; k < {{ P }}_OUTPUTS; k++) best = mean[k] > mean[best] ? k : best;
{% endif %}
{% endif %}
{% for target in targets %}
{% set out = "out[%d]" % loop.index0 %}
    {{ out }} {{ "= %s_power(%s)" % (p, out) if target.in_logs else "+= %d" % target.centre }};
{% if target.in_logs %}
    if ({{ out }} > {{ target.highest }}) {{ out }} = {{ target.highest }};
{% endif %}
{% if target.has_floor %}
    if ({{ out }} < 0) {{ out }} = 0;
{% endif %}
{% endfor %}
{% if is_class %}
    return best;
{% endif %}
}

/* 1 if every input is of a kind and a size that training saw. Otherwise a prediction is a guess. */
static inline int {{ p }}_in_range(const int32_t *in)
{
    int32_t v;
{% for n in model.encoding.used %}
{% set name, column, read, levels = inputs[n] %}
    v = in[{{ P }}_{{ name }}];
{% if column.kind == "category" %}
    if (v == {{ P }}_MISSING ? {{ (read.centre < 0) | int }} : {{ 0 if n in model.encoding.open_ended else "v < 0 || v > %d" % read.high }}) return 0;
{% else %}
    if ({{ among("v", read.gaps) }} ? {{ (not column.has_gaps) | int }} : {{ "(v < %d || v > %d)" % (read.low, read.high) if column.extent else 0 }}{% for value in read.sentinels %} && v != {{ value }}{% endfor %}) return 0;
{% endif %}
{% endfor %}
    return 1;
}
