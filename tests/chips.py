"""Builds a C program for a microcontroller, and runs it in a simulator.

The program has an ordinary `int main(void)`, and may use these without including anything:

    put_int(int32_t), put_float(float), put_double(double)   report a number, bit for bit
    start_clock(), stop_clock()   report the cycles between them, on AVR
    ROM, rom_copy(to, from, bytes)   keep test rows in flash: `static const float X[] ROM = ...`

They need no printf and no floating point, so the sizes and symbols are the program's own.
"""

import os
import re
import shutil
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

AVR, CORTEX, HOST = "atmega328p", "cortex-m4f", "host"
CHIPS = (AVR, CORTEX)
STRICT = ("-std=c99", "-Wall", "-Wextra", "-Werror")

_CALLS = """
#include <stdint.h>
#include <string.h>
#ifdef __AVR__
#include <avr/pgmspace.h>
#define ROM PROGMEM
#define rom_copy memcpy_P
#else
#define ROM
#define rom_copy memcpy
#endif
void put_char(char c), put_bytes(char kind, const void *value, int size);
void start_clock(void), stop_clock(void);
static inline void put_int(int32_t value) { put_bytes('i', &value, 4); }
static inline void put_float(float value) { put_bytes('f', &value, 4); }
static inline void put_double(double value) { put_bytes('f', &value, sizeof value); }
"""

_PUT = """
void put_bytes(char kind, const void *value, int size)
{
    put_char('<'), put_char(kind);
    for (int n = 0; n < 2 * size; n++) {
        const int digit = ((const uint8_t *)value)[n / 2] >> (n % 2 ? 0 : 4) & 15;
        put_char(digit < 10 ? '0' + digit : 'a' + digit - 10);
    }
    put_char('>'), put_char('\\n');
}
#ifndef __AVR__
void start_clock(void) {}
void stop_clock(void) {}
#endif
int __real_main(void);
"""

_AVR = """
#include <avr/interrupt.h>
#include <avr/sleep.h>
extern uint8_t __heap_start;
static volatile uint16_t laps;
ISR(TIMER1_OVF_vect) { laps++; }
void put_char(char c) { while (!(UCSR0A & 1 << UDRE0)) {} UDR0 = c; }
void start_clock(void) { laps = 0; TCCR1B = 1; TCNT1 = 0; }
void stop_clock(void)
{
    cli();
    const uint16_t ticks = TCNT1;
    const uint32_t cycles = (uint32_t)(laps + (TIFR1 & 1 << TOV1 && ticks < 32768u)) << 16 | ticks;
    TCCR1B = 0;
    sei();
    put_bytes('c', &cycles, 4);
}
int __wrap_main(void)
{
    /* Paint the free RAM, to see afterwards how deep the stack went. */
    volatile uint8_t *at, *const top = (uint8_t *)SP;
    for (at = &__heap_start; at < top; at++) *at = 0xA5;
    UCSR0B = 1 << TXEN0, TIMSK1 = 1 << TOIE1;
    sei();
    __real_main();
    for (at = &__heap_start; *at == 0xA5; at++) {}
    const int32_t stack = at == &__heap_start ? -1 : top - at;
    put_bytes('s', &stack, 4);
    cli();
    sleep_mode(); /* which ends simavr */
    return 0;
}
"""

_CORTEX = """
static void semihost(int call, const void *argument)
{
    register int r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}
void put_char(char c) { semihost(3, &c); }
static void quit(void) { semihost(0x18, (void *)0x20026); }
void reset(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 15 << 20; /* turn the FPU on */
    __asm__ volatile("dsb; isb");
    __real_main();
    put_bytes('s', &(int32_t){0}, 4);
    quit();
}
__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {(void (*)(void))0x20400000, reset, quit, quit};
"""

# QEMU loads .data straight into RAM, which starts as zeros, so nothing has to be copied.
_LAYOUT = """
ENTRY(reset)
SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text*) }
    .rodata : { *(.rodata*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .data 0x20000000 : { *(.data*) }
    .bss : { *(.bss*) *(COMMON) }
}
"""

_HOST = """
#include <stdio.h>
void put_char(char c) { putchar(c); }
int __wrap_main(void) { __real_main(); put_bytes('s', &(int32_t){0}, 4); return 0; }
"""


class _Tools(NamedTuple):
    prefix: str
    flags: str
    simulator: str
    support: str


_TOOLS = {
    AVR: _Tools("avr-", "-mmcu=atmega328p", "simavr -m atmega328p -f 16000000", _AVR),
    CORTEX: _Tools(
        "arm-none-eabi-",
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -nostartfiles -T layout.ld",
        "qemu-system-arm -M mps2-an386 -display none -nic none -semihosting -kernel",
        _CORTEX,
    ),
    HOST: _Tools("", "-fsanitize=undefined -fno-sanitize-recover=all", "", _HOST),
}


class Run(NamedTuple):
    numbers: list[float]  # from put_int, put_float and put_double, in order
    cycles: list[int]  # one for each stop_clock, on AVR; the two calls add 23
    stack: int  # the most bytes that it used, on AVR
    sections: dict[str, int]  # bytes in .text, .rodata, .data and .bss
    symbols: dict[str, int]  # bytes in each function and object that was linked

    @property
    def flash(self) -> int:
        return sum(self.sections[name] for name in (".text", ".rodata", ".data"))

    @property
    def ram(self) -> int:
        """Without the stack."""
        return self.sections[".data"] + self.sections[".bss"]


def require(chip: str) -> None:
    """Skip the test if the chip's tools are missing, or fail with BACKPASS_REQUIRE_CHIPS=1."""
    tools = _TOOLS[chip]
    needed = [f"{tools.prefix}gcc", *tools.simulator.split()[:1]]
    if missing := [tool for tool in needed if not shutil.which(tool)]:
        stop = pytest.fail if os.environ.get("BACKPASS_REQUIRE_CHIPS") == "1" else pytest.skip
        stop(f"running on {chip} needs {' and '.join(missing)}")


def run(chip: str, source: str, folder: Path, flags: Sequence[str] = STRICT) -> Run:
    """Build `source` with -Os in `folder`, where its headers are, and run it to its end."""
    require(chip)
    tools = _TOOLS[chip]

    def call(*command: str) -> str:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=120
        )
        said = (done.stdout + done.stderr).decode(errors="replace")
        assert done.returncode == 0, f"{command[0]} failed:\n{said[-4000:]}"
        return said

    (folder / "program.c").write_text(_CALLS + source, encoding="utf-8")
    (folder / "support.c").write_text(_CALLS + _PUT + tools.support)
    (folder / "layout.ld").write_text(_LAYOUT)
    build = "-Os -ffunction-sections -fdata-sections -Wl,--gc-sections,--wrap=main -o program.elf"
    arguments = [*f"{tools.flags} {build}".split(), "program.c", "support.c", *flags, "-lm"]
    call(f"{tools.prefix}gcc", *arguments)

    printed = call(*tools.simulator.split(), "./program.elf")
    found: dict[str, list] = {"i": [], "c": [], "s": []}
    for kind, digits in re.findall("<([ifcs])([0-9a-f]+)>", printed):
        form = "<i" if kind != "f" else "<f" if len(digits) == 8 else "<d"
        found[kind.replace("f", "i")] += struct.unpack(form, bytes.fromhex(digits))
    assert found["s"], f"the program did not reach its end:\n{printed[-1000:]}"
    assert found["s"][0] >= 0, "the stack ran into the variables"

    sizes = dict(
        re.findall(r"(?m)^(\.\S+) +(\d+)", call(f"{tools.prefix}size", "-A", "program.elf"))
    )
    listed = call(f"{tools.prefix}nm", "-S", "--defined-only", "program.elf")
    symbols = re.findall(r"(?m)^\w+ (?:(\w{8,}) )?\w (\S+)$", listed)
    return Run(
        found["i"],
        found["c"],
        found["s"][0],
        {name: int(sizes.get(name, 0)) for name in (".text", ".rodata", ".data", ".bss")},
        {name: int(size or "0", 16) for size, name in symbols},
    )
