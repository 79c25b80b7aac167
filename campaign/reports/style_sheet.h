// Holds the CSS of the HTML report.
#pragma once

#include <string_view>

namespace kvassay::campaign::report {

// Each tone's class sets --tone and --tint, the two colours in which an element of that class is
// drawn.
inline constexpr std::string_view kStyleSheet = R"css(
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --sunken: #f3f4f6; --line: #d9dde3; --text: #1b2028;
  --quiet: #566070; --good: #146c36; --bad: #b71f28; --warn: #805400; --info: #0b5cb8;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #0f1216; --card: #191d23; --sunken: #11151a; --line: #333a44; --text: #e4e8ee;
    --quiet: #9ea8b6; --good: #5fd087; --bad: #ff8a88; --warn: #e8b84d; --info: #79b4ff;
  }
  .paper svg { filter: invert(.9) hue-rotate(180deg); }
}
.good { --tone: var(--good); } .bad { --tone: var(--bad); } .warn { --tone: var(--warn); }
.info { --tone: var(--info); } .quiet { --tone: var(--quiet); }
.good, .bad, .warn, .info, .quiet { --tint: color-mix(in srgb, var(--tone) 11%, var(--card)); }

* { box-sizing: border-box; }
body {
  max-width: 1120px; margin: 0 auto; padding: 24px 20px 60px; background: var(--page);
  color: var(--text); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
}
h1 { margin: 2px 0 14px; font-size: 22px; font-weight: 500; line-height: 1.3; }
h1 b { color: var(--tone); font-size: 1.25em; font-weight: 700; }
h2 { margin: 32px 0 10px; font-size: 19px; }
h3 { margin: 18px 0 6px; font-size: 14px; }
p { margin: 8px 0; }
a { color: var(--info); }
code, pre { font: 12.5px/1.5 ui-monospace, Menlo, Consolas, monospace; }
pre, .command {
  display: block; margin: 0; padding: 8px 12px; border: 1px solid var(--line); border-radius: 6px;
  background: var(--sunken); overflow: auto;
}
pre { max-height: 32em; }
.command, .finding pre { white-space: pre-wrap; }
.command, .id { user-select: all; }
summary { cursor: pointer; }
details:not(.finding) { margin-top: 12px; }
details:not(.finding) > summary { margin-bottom: 6px; color: var(--info); font-size: 14px; }
.note, dt, th, .brand { color: var(--quiet); font-size: 13px; }
header, .tile, .finding, .gaps li, .scroll, .trend {
  border: 1px solid var(--line); border-radius: 8px; background: var(--card);
}

header { padding: 16px 22px; border-top: 5px solid var(--tone); }
.brand { margin: 0; font-weight: 600; }
.facts { display: flex; flex-wrap: wrap; gap: 8px 32px; margin: 0; }
dd { margin: 0; min-width: 0; }
nav {
  display: grid; grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); gap: 10px;
  margin-top: 10px;
}
.tile { display: grid; padding: 10px 14px; color: inherit; font-size: 13px; text-decoration: none; }
.tile:hover { border-color: var(--info); }
.tile strong { font-size: 18px; }

.badge {
  display: inline-block; margin-right: 4px; padding: 0 8px; border: 1px solid var(--tone);
  border-radius: 10px; background: var(--tint); color: var(--tone); font-size: 12px;
  font-weight: 600; white-space: nowrap;
}
.badge.bad { background: var(--tone); color: var(--card); }
.notice {
  margin: 12px 0; padding: 6px 12px; border-radius: 6px; background: var(--tint); font-size: 14px;
}
.chip {
  display: inline-block; margin: 1px 0; padding: 0 6px; border-radius: 4px;
  background: var(--sunken); font-size: 12px;
}
.chip.warn { background: var(--tint); color: var(--tone); }
.strip { display: flex; flex-wrap: wrap; gap: 3px; }
header > :last-child { margin-bottom: 0; }
header .strip { margin-top: 14px; }
.strip span {
  width: 20px; border-radius: 3px; background: var(--tint); color: var(--tone); cursor: default;
  font-size: 13px; font-weight: 700; line-height: 22px; text-align: center;
}
.strip .bad { background: var(--tone); color: var(--card); }
.strip + .note { margin: 4px 0 0; }

.finding, .gaps li { margin-bottom: 8px; border-left: 4px solid var(--tone); }
.finding > summary { padding: 10px 16px; }
.finding > summary .note { display: block; margin: 2px 0 0 16px; }
.finding > div { padding: 2px 16px 14px; border-top: 1px solid var(--line); }
.downloads { display: flex; flex-wrap: wrap; gap: 4px 20px; font-size: 14px; }
.commands {
  display: grid; grid-template-columns: max-content 1fr; align-items: baseline; gap: 6px 14px;
  margin: 0;
}
.gaps { margin: 0; padding: 0; list-style: none; }
.gaps li { padding: 8px 16px; }
.gaps li > :last-child { display: block; font-size: 14px; white-space: pre-wrap; }
.gaps .breakdown { background: var(--tint); }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 13.5px; }
th, td { padding: 6px 12px; text-align: left; }
th { font-weight: 600; white-space: nowrap; }
td { max-width: 34em; border-top: 1px solid var(--line); overflow-wrap: break-word; }
td .chip { max-width: 100%; overflow-wrap: break-word; }
.number { font-variant-numeric: tabular-nums; text-align: right; white-space: nowrap; }

svg { vertical-align: middle; }
.trend { margin: 10px 0; padding: 10px 24px 34px 68px; }
.trend figcaption { margin: 0 0 16px -54px; font-size: 14px; font-weight: 600; }
.trend svg, .spark, .spark svg, .ratio { overflow: visible; }
.trend text { fill: var(--quiet); font-size: 12px; }
.grid { stroke: var(--line); }
.curve {
  fill: none; stroke: var(--info); stroke-width: 1.5; stroke-linejoin: round;
  vector-effect: non-scaling-stroke;
}
.dot { fill: var(--info); }
.band { fill: var(--line); }
.axis { display: grid; grid-template-columns: 1fr auto 1fr; width: clamp(130px, 26vw, 300px); }
.axis :last-child { text-align: right; }
.ratio { width: clamp(130px, 26vw, 300px); fill: var(--tone); }
.level { stroke: var(--quiet); }
.noise { stroke: var(--tone); stroke-width: 2; }
.paper svg { display: block; margin: 0 auto; }

@media (max-width: 600px) {
  body { padding: 12px 10px 40px; }
  header { padding: 12px 14px; }
  h1 { font-size: 18px; }
  th, td { padding: 6px 8px; }
  .bar { display: none; }
  .commands { grid-template-columns: 1fr; gap: 2px; }
}
)css";

}  // namespace kvassay::campaign::report
