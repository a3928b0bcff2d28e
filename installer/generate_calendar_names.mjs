// Writes resources/calendar_names.json from the Unicode CLDR data in Node.js:
//     node installer/generate_calendar_names.mjs
import { writeFileSync } from "node:fs";

const LOCALES = ("en en-GB ar bg ca cs da de de-AT el es et fa fi fr he hi hr hu id it ja ko lt lv ms nb nl pl pt pt-PT ro ru " +
  "sk sl sr sv th tr uk vi zh zh-TW").split(" ");
const UNITS = ["second", "minute", "hour", "day", "week", "month", "year"];
const normalize = (text) => text.normalize("NFKC").toLowerCase().replace(/\.$/, "");
const [months, dayOffsets, weekdays, relativeTimes] = [{}, {}, new Set(), new Set()];

for (const locale of LOCALES) {
  const getPart = (date, type, options) => normalize(new Intl.DateTimeFormat(locale,
    { calendar: "gregory", numberingSystem: "latn", timeZone: "UTC", ...options })
    .formatToParts(date).find((part) => part.type === type).value);
  for (const width of ["long", "short"]) {
    for (let index = 0; index < 12; index++) {
      // Some languages inflect a month's name after a day.
      for (const day of [undefined, "numeric"]) {
        const name = getPart(Date.UTC(2027, index, 5), "month", { month: width, day });
        if (/^[\p{L}\p{M}]{3,}$/u.test(name)) months[name] = [...new Set([...(months[name] ?? []), index + 1])];
      }
    }
  }
  for (let day = 1; day <= 7; day++) weekdays.add(getPart(Date.UTC(2027, 0, day), "weekday", { weekday: "long" }));
  const named = new Intl.RelativeTimeFormat(locale, { numeric: "auto" });
  for (const offset of [-2, -1, 0, 1, 2]) {
    const name = normalize(named.format(offset, "day"));
    if (!/\p{N}/u.test(name)) dayOffsets[name] ??= offset;
  }
  relativeTimes.add(normalize(named.format(0, "second")));
  const counted = new Intl.RelativeTimeFormat(locale, { numberingSystem: "latn" });
  for (const unit of UNITS) {
    for (const count of [1, 2, 3, 5, 21].flatMap((count) => [count, -count]))
      relativeTimes.add(normalize(counted.format(count, unit)).replace(/\d+/, "#"));
    for (const offset of unit === "week" || unit === "month" || unit === "year" ? [-1, 1] : [])
      relativeTimes.add(normalize(named.format(offset, unit)));
  }
}

const names = { months, day_offsets: dayOffsets, weekdays: [...weekdays], relative_times: [...relativeTimes] };
const entries = Object.entries(names).map(([key, value]) => `${JSON.stringify(key)}: ${JSON.stringify(value)}`);
writeFileSync(new URL("../resources/calendar_names.json", import.meta.url), `{\n${entries.join(",\n")}\n}\n`);
