"""Forms of PTX instructions, whose results on a GPU are recorded in ptx_results.json.

In a form, `<TYPE` stands for an input and `>TYPE` for an output. ptx_operands.py has the types.
"""

from itertools import product

INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]
LONG_INTEGERS = INTEGERS[2:]
BITS = ["b16", "b32", "b64"]
HALVES = ["f16", "f16x2", "bf16", "bf16x2"]
ROUNDINGS = [".rn", ".rz", ".rm", ".rp"]
FTZ = ["", ".ftz"]


def each(template, **choices):
    return [
        template.format(**dict(zip(choices, values, strict=True)))
        for values in product(*choices.values())
    ]


def integer_forms():
    yield from each(
        "{o}.{t} >{t}, <{t}, <{t}", o=["add", "sub", "mul.lo", "mul.hi", "min", "max"], t=INTEGERS
    )
    # PTX leaves a division by zero open, and the least number over -1.
    yield from each(
        "and.b{n} %x{n}, <b{n}, -3; or.b{n} %x{n}, %x{n}, 1; {o}.{s}{n} >b{n}, <b{n}, %x{n}",
        o=["div", "rem"],
        s="us",
        n=[16, 32, 64],
    )
    yield from each("{o}.{t} >{t}, <{t}, <{t}, <{t}", o=["mad.lo", "mad.hi", "sad"], t=INTEGERS)
    yield from each("{o}.{t} >{t}, <{t}", o=["abs", "neg"], t=INTEGERS[1::2])
    yield from each("{o}.s32 >s32, <s32, <s32", o=["add.sat", "sub.sat", "min.relu", "max.relu"])
    for narrow, wide in (16, 32), (32, 64):
        yield from each(f"mul.wide.{{s}}{narrow} >b{wide}, <b{narrow}, <b{narrow}", s="us")
        yield from each(
            f"mad.wide.{{s}}{narrow} >b{wide}, <b{narrow}, <b{narrow}, <b{wide}", s="us"
        )
    yield from each("mul24.{p}.{t} >{t}, <{t}, <{t}", p=["lo", "hi"], t=["u32", "s32"])
    yield from each("mad24.{p}.{t} >{t}, <{t}, <{t}, <{t}", p=["lo", "hi"], t=["u32", "s32"])
    yield from each(
        "{o}.{a}.{b} >b32, <b32, <b32, <b32",
        o=["dp4a", "dp2a.lo", "dp2a.hi"],
        a=["u32", "s32"],
        b=["u32", "s32"],
    )
    yield from each(
        "{o}.cc.{t} >{t}, <{t}, <{t}; {o}c.cc.{t} >{t}, <{t}, <{t}; {o}c.{t} >{t}, 0, 0",
        o=["add", "sub"],
        t=LONG_INTEGERS,
    )
    yield from each(
        "mad.lo.cc.{t} >{t}, <{t}, <{t}, <{t}; madc.hi.cc.{t} >{t}, <{t}, <{t}, <{t}; "
        "addc.{t} >{t}, 0, 0",
        t=LONG_INTEGERS,
    )


def bit_forms():
    yield from each("{o}.{t} >{t}, <{t}, <{t}", o=["and", "or", "xor"], t=[*BITS, "pred"])
    yield from each("not.{t} >{t}, <{t}", t=[*BITS, "pred"])
    yield from each("cnot.{t} >{t}, <{t}", t=BITS)
    yield from each("lop3.b32 >b32, <b32, <b32, <b32, {n}", n=["0xEA", "0x96", "0x1B"])
    yield from each("shl.{t} >{t}, <{t}, {n}", t=BITS, n=["<count", 5, 40])
    yield from each("shr.{t} >{t}, <{t}, {n}", t=INTEGERS, n=["<count", 5, 40])
    yield from each("shf.{d}.{m}.b32 >b32, <b32, <b32, <count", d="lr", m=["wrap", "clamp"])
    yield from each(
        "prmt.b32{m} >b32, <b32, <b32, <b32",
        m=["", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16"],
    )
    yield from each("bfe.{t} >{t}, <{t}, <count, <count", t=LONG_INTEGERS)
    yield from each("bfi.{t} >{t}, <{t}, <{t}, <count, <count", t=BITS[1:])
    yield from each("{o}.{t} >b32, <{t}", o=["popc", "clz"], t=BITS[1:])
    yield from each("bfind{m}.{t} >b32, <{t}", m=["", ".shiftamt"], t=LONG_INTEGERS)
    yield from each("brev.{t} >{t}, <{t}", t=BITS[1:])
    yield from each("bmsk.{m}.b32 >b32, <count, <count", m=["wrap", "clamp"])
    yield from each("szext.{m}.{t} >b32, <b32, <count", m=["wrap", "clamp"], t=["u32", "s32"])
    yield from [
        "mov.b32 >b32, {<b16, <b16}",
        "mov.b64 >b64, {<b32, <b32}",
        "mov.b64 {>b16, >b16, >b16, >b16}, <b64",
        "mov.b32 {>b16, _}, <b32",
    ]


def float_forms():
    binary, ternary = ">{t}, <{t}, <{t}", ">{t}, <{t}, <{t}, <{t}"
    yield from each(
        "{o}{r}{z}.{t} " + binary, o=["add", "sub", "mul", "div"], r=ROUNDINGS, z=FTZ, t=["f32"]
    )
    yield from each("{o}{r}.{t} " + binary, o=["add", "sub", "mul", "div"], r=ROUNDINGS, t=["f64"])
    yield from each("{o}.sat.{t} " + binary, o=["add", "mul"], t=["f32", "f16", "f16x2"])
    yield from each("fma{r}{m}.{t} " + ternary, r=ROUNDINGS, m=["", ".ftz", ".sat"], t=["f32"])
    yield from each("fma{r}.{t} " + ternary, r=ROUNDINGS, t=["f64"])
    yield from each("{o}{r}.{t} >{t}, <{t}", o=["rcp", "sqrt"], r=ROUNDINGS, t=["f32", "f64"])
    yield from each("{o}.rn.ftz.f32 >f32, <f32", o=["rcp", "sqrt"])
    yield from each("{o}.rn.{t} " + binary, o=["add", "sub", "mul"], t=HALVES)
    yield from each("{o}.rn.ftz.{t} " + binary, o=["add", "mul"], t=HALVES[:2])
    yield from each("fma.rn{m}.{t} " + ternary, m=["", ".relu"], t=HALVES)
    yield from each("{o}.{t} >{t}, <{t}", o=["abs", "neg"], t=["f32", "f64", *HALVES])
    yield from each("{o}.ftz.{t} >{t}, <{t}", o=["abs", "neg"], t=["f32", "f16"])
    yield from each(
        "{o}{m}.{t} " + binary, o=["min", "max"], m=["", ".NaN", ".xorsign.abs"], t=["f32", *HALVES]
    )
    yield from each("{o}.{t} " + binary, o=["min.ftz", "max.ftz", "copysign"], t=["f32"])
    yield from each("{o}.{t} " + binary, o=["min", "max", "copysign"], t=["f64"])


def comparison_forms():
    ordered = ["eq", "ne", "lt", "le", "gt", "ge"]
    of_floats = [*ordered, *(name + "u" for name in ordered), "num", "nan"]
    yield from each("setp.{c}.{t} >pred, <{t}, <{t}", c=ordered, t=INTEGERS)
    yield from each("setp.{c}.u32 >pred, <u32, <u32", c=["lo", "ls", "hi", "hs"])
    yield from each("setp.{c}.{t} >pred, <{t}, <{t}", c=of_floats, t=["f32", "f64", "f16", "bf16"])
    yield from each("setp.{c}.ftz.f32 >pred, <f32, <f32", c=["eq", "lt"])
    yield from each("setp.ltu.{t} >pred|>pred, <{t}, <{t}", t=HALVES[1::2])
    yield from each(
        "setp.lt.{b}.s32 >pred|>pred, <s32, <s32, {n}<pred", b=["and", "or", "xor"], n=["", "!"]
    )
    yield from each("set.lt.{d}.{t} >{d}, <{t}, <{t}", d=["u32", "f32"], t=["s32", "f32", "f64"])
    yield from each("set.geu.{t}.{t} >{t}, <{t}, <{t}", t=HALVES)
    yield from each("set.eq.u32.{t} >u32, <{t}, <{t}", t=HALVES)
    yield from each("selp.{t} >{t}, <{t}, <{t}, <pred", t=BITS)
    yield from each("slct.b32.{t} >b32, <b32, <b32, <{t}", t=["s32", "f32"])
    yield from each(
        "testp.{k}.{t} >pred, <{t}",
        k=["finite", "infinite", "number", "notanumber", "normal", "subnormal"],
        t=["f32", "f64"],
    )


def conversion_forms():
    def forms(modifiers, to, sources):
        return each("cvt{m}.{d}.{s} >{d}, <{s}", m=modifiers, d=to, s=sources)

    integers = ["u8", "s8", *INTEGERS]
    floats = ["f16", "bf16", "f32", "f64"]
    integral = [rounding + "i" for rounding in ROUNDINGS]
    yield from forms([""], integers, integers)
    yield from forms([".sat"], integers[:4], LONG_INTEGERS) + forms(
        [".sat"], ["u32"], ["s32", "s64"]
    )
    yield from forms(ROUNDINGS, floats, LONG_INTEGERS) + forms(
        [".rn"], ["f16", "f32"], integers[:4]
    )
    yield from forms(integral, ["s32", "u64"], floats) + forms(
        [".rzi"], integers, ["f16", "f32", "f64"]
    )
    yield from forms([".rpi.ftz"], ["s32"], ["f32"])
    yield from each("cvt{m}.{t}.{t} >{t}, <{t}", m=integral, t=floats)
    yield from forms(ROUNDINGS, floats[:2], floats[2:]) + forms(ROUNDINGS, ["f32"], ["f64"])
    yield from forms([""], ["f32", "f64"], floats[:2]) + forms(FTZ, ["f64"], ["f32"])
    yield from forms([".sat", ".ftz"], ["f32"], ["f32"]) + forms([".rn.ftz"], ["f32"], ["f64"])
    yield from forms([".rn"], ["f16"], ["bf16"]) + forms([".rn"], ["bf16"], ["f16"])
    yield from forms([".rn.relu", ".rn.satfinite", ".rz.relu"], floats[:2], ["f32"])
    yield from forms([".rna", ".rn", ".rz", ".rna.satfinite"], ["tf32"], ["f32"])
    yield from each(
        "cvt{m}.{d}.f32 >{d}, <f32, <f32",
        m=[".rn", ".rz", ".rn.relu"],
        d=HALVES[1::2],
    )
    for eight in "e4m3x2", "e5m2x2":
        yield from each(f"cvt.rn.satfinite{{m}}.{eight}.f32 >{eight}, <f32, <f32", m=["", ".relu"])
        yield from forms([".rn.satfinite"], [eight], ["f16x2"]) + forms([".rn"], ["f16x2"], [eight])


def memory_forms():
    """`%global` and `%shared` are the addresses of 16 bytes that are the thread's own."""
    for space in "global", "shared":
        place = f"[%{space}]"

        def atomic(operation, kind, operands="", space=space, place=place):
            held = {"f16": "b16", "bf16": "b16", "f16x2": "b32", "bf16x2": "b32"}.get(kind, kind)
            return (
                f"st.{space}.{held} {place}, <{kind}; "
                f"atom.{space}.{operation}.{kind} >{kind}, {place}, <{kind}{operands}; "
                f"ld.{space}.{held} >{kind}, {place}"
            )

        yield from (atomic(*pair) for pair in product(["min", "max"], LONG_INTEGERS))
        yield from (atomic(*pair) for pair in product(["and", "or", "xor", "exch"], BITS[1:]))
        yield from (atomic("add", kind) for kind in ["u32", "u64", "f32", "f64"])
        yield from (atomic("add.noftz", kind) for kind in HALVES)
        yield from (atomic(operation, "u32") for operation in ["inc", "dec"])
        yield from (atomic("cas", kind, f", <{kind}") for kind in BITS)
        yield from each(
            f"st.{space}.b64 {place}, <b64; ld.{space}.{{t}} >{{r}}, [%{space}+4]",
            t=["u8", "s8", "u16", "s16", "u32", "s32"],
            r=["b32", "b64"],
        )
        yield (
            f"st.{space}.v4.b32 {place}, {{<b32, <b32, <b32, <b32}}; "
            f"ld.{space}.v2.b64 {{>b64, >b64}}, {place}"
        )
    fill = "st.global.v2.b64 [%global], {<b64, <b64}; "
    finish = "; cp.async.wait_all; ld.shared.v2.b64 {>b64, >b64}, [%shared]"
    for rest in "", ", 7", ", 0", ", <pred":
        yield f"{fill}cp.async.cg.shared.global [%shared], [%global], 16{rest}{finish}"


def listed(operand, count):
    return "{" + ", ".join([operand] * count) + "}"


def warp_forms():
    for mode, limits in product(
        ["up", "down", "bfly", "idx"], [0, 31, "0x181F", "0x1800", "0x1007"]
    ):
        yield f"shfl.sync.{mode}.b32 >b32|>pred, <b32, <count, {limits}, -1"
    yield from each("vote.sync.{m}.pred >pred, {n}<rare, -1", m=["all", "any", "uni"], n=["", "!"])
    yield from ["vote.sync.ballot.b32 >b32, <pred, -1", "match.any.sync.b32 >b32, <count, -1"]
    yield "selp.b32 %x32, 1, 0, <rare; match.all.sync.b32 >b32|>pred, %x32, -1"
    yield from each("redux.sync.{o}.{t} >{t}, <{t}, -1", o=["add", "min", "max"], t=["u32", "s32"])
    yield from each("redux.sync.{o}.b32 >b32, <b32, -1", o=["and", "or", "xor"])
    yield from [
        "bar.red.popc.u32 >u32, 0, <pred",
        "bar.red.and.pred >pred, 1, !<rare",
        "bar.red.or.pred >pred, 2, 64, <rare",
    ]
    yield from each(
        "mov.u32 >u32, %{r}",
        r=["laneid", *(f"lanemask_{c}" for c in ["eq", "lt", "le", "gt", "ge"])],
    )
    yield "movmatrix.sync.aligned.m8n8.trans.b16 >b32, <b32"
    fill = "st.shared.v2.b64 [%shared], {<b64, <b64}; bar.warp.sync -1; "
    for count, trans in product([1, 2, 4], ["", ".trans"]):
        shape = f"sync.aligned.m8n8.x{count}{trans}.shared.b16"
        yield f"{fill}ldmatrix.{shape} {listed('>b32', count)}, [%shared]"
        yield (
            f"{fill}stmatrix.{shape} [%shared], {listed('<b32', count)}; "
            "bar.warp.sync -1; ld.shared.v2.b64 {>b64, >b64}, [%shared]"
        )


def matrix_forms():
    """Their inputs are so small that every sum is exact, as PTX does not say how a sum rounds."""
    products = [
        *product([8, 16], ["f16"], ["f32", "f16"]),
        *product([8, 16], ["bf16"], ["f32"]),
        *product([4, 8], ["tf32"], ["f32"]),
        *product([32], ["e4m3", "e5m2"], ["f32"]),
        *product([16, 32], ["s8"], ["s32"]),
        (32, "u8", "s32"),
    ]
    for depth, factor, sums in products:
        pieces = depth * {"tf32": 32, "f16": 16, "bf16": 16}.get(factor, 8) // 128
        cells = 2 if sums == "f16" else 4
        value = "<b32" if sums == "s32" else f"<small_{factor}"
        addend = "<s32" if sums == "s32" else f"<small_{sums}"
        operands = [
            listed(">f16x2" if sums == "f16" else f">{sums}", cells),
            listed(value, 2 * pieces),
            listed(value, pieces),
            listed(addend, cells),
        ]
        types = f"{sums}.{factor}.{factor}.{sums}"
        yield f"mma.sync.aligned.m16n8k{depth}.row.col.{types} {', '.join(operands)}"


EXACT = list(
    dict.fromkeys(
        form
        for family in (
            integer_forms,
            bit_forms,
            float_forms,
            comparison_forms,
            conversion_forms,
            memory_forms,
            warp_forms,
            matrix_forms,
        )
        for form in family()
    )
)

# The relative and the absolute error that PTX documents for each, with a rounding of our own.
APPROXIMATE = {
    **dict.fromkeys(
        each("{o}.approx{z}.f32 >f32, <f32", o=["rcp", "sqrt", "rsqrt", "ex2"], z=FTZ),
        (2**-21, 2**-148),
    ),
    **dict.fromkeys(
        each("div.{o}{z}.f32 >f32, <f32, <f32", o=["approx", "full"], z=FTZ), (2**-21, 2**-148)
    ),
    **dict.fromkeys(each("lg2.approx{z}.f32 >f32, <f32", z=FTZ), (2**-21, 2**-22)),
    **dict.fromkeys(each("{o}.approx{z}.f32 >f32, <angle", o=["sin", "cos"], z=FTZ), (0, 2**-20)),
    "tanh.approx.f32 >f32, <f32": (2**-10.9, 0),
    **dict.fromkeys(each("{o}.approx.f16 >f16, <f16", o=["ex2", "tanh"]), (2**-9, 2**-24)),
    **dict.fromkeys(each("{o}.bf16 >bf16, <bf16", o=["ex2.approx.ftz", "tanh.approx"]), (2**-6, 0)),
    **dict.fromkeys(each("{o}.approx.ftz.f64 >f64, <f64", o=["rcp", "rsqrt"]), (2**-19, 0)),
}
