// When an App's windows let a change be applied. Pure.

import { Cron } from 'croner';
import { durationOf } from '../../base/clock.ts';
import { attempt, TrueupError } from '../../base/errors.ts';
import type { AppObjectSpec } from '../api/types.ts';

type WindowSpec = NonNullable<AppObjectSpec['windows']>[number];

interface WindowState {
  readonly isOpen: boolean;
  /**
   * When to ask again; undefined is never. It is the time of the next change, unless hundreds of occurrences pass
   * without one, as with `* * * * *`. It is then as far as the search got.
   */
  readonly changesAt: number | undefined;
}

/** One window at some time, and a later time before which that stays so. */
interface Span {
  readonly isActive: boolean;
  readonly until: number;
}

const MAX_LOOKUPS = 300;
const NAMES = /\b(sun|mon|tue|wed|thu|fri|sat|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\b/gi;
/** Croner's extensions are left out: with them, finding the next occurrence can take seconds. */
const FIVE_FIELDS = /^[\d*?,/-]+(\s+[\d*?,/-]+){4}$/;

/** A deny window always wins. If there is any allow window, all times outside them are closed. */
export function windowState(windows: AppObjectSpec['windows'], now: number): WindowState {
  const all = (windows ?? []).map((spec, index) => {
    const spanAt = spansOf(spec, index, now);
    return { kind: spec.kind, spanAt, span: spanAt(now) };
  });
  const [allows, denies] = [all.filter(({ kind }) => kind === 'allow'), all.filter(({ kind }) => kind === 'deny')];
  const current = (): { isOpen: boolean; until: number } => {
    const [allowed, denied] = [union(allows), union(denies)];
    if (allows.length === 0) return { isOpen: !denied.isActive, until: denied.until };
    if (allowed.isActive && !denied.isActive) return { isOpen: true, until: Math.min(allowed.until, denied.until) };
    return {
      isOpen: false,
      until: Math.max(allowed.isActive ? now : allowed.until, denied.isActive ? denied.until : now),
    };
  };

  const { isOpen } = current();
  for (let lookups = 0; ;) {
    const { until } = current();
    if (until === Infinity) return { isOpen, changesAt: undefined };
    for (const window of all.filter(({ span }) => span.until <= until)) {
      window.span = window.spanAt(until);
      lookups++;
    }
    if (current().isOpen !== isOpen || lookups >= MAX_LOOKUPS) return { isOpen, changesAt: until };
  }
}

function union(windows: readonly { span: Span }[]): Span {
  const active = windows.filter(({ span }) => span.isActive);
  return active.length > 0
    ? { isActive: true, until: Math.max(...active.map(({ span }) => span.until)) }
    : { isActive: false, until: Math.min(...windows.map(({ span }) => span.until)) };
}

/** A duration is elapsed time. A start that daylight saving skips comes right after the gap; a repeated one, once. */
function spansOf({ schedule, duration, timeZone }: WindowSpec, index: number, now: number): (time: number) => Span {
  const fail = (field: string, value: string | undefined, cause: string): never => {
    const message = `windows[${index}].${field} is ${JSON.stringify(value)}, which ${cause}`;
    throw new TrueupError({ code: 'InvalidApp', message });
  };
  const length = Math.ceil(durationOf(duration) ?? 0) || fail('duration', duration, 'is not a duration above zero');
  // Croner keeps a formatter for each spelling of a zone, so it gets only the canonical one.
  const zone = timeZone
    ? (attempt(() => new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone) ??
      fail('timeZone', timeZone, 'is not a time zone, such as Europe/Berlin'))
    : 'UTC';
  const place = zone === 'UTC' ? { utcOffset: 0 } : { timezone: zone };
  const cron =
    (FIVE_FIELDS.test(schedule.trim().replace(NAMES, '0')) &&
      attempt(() => new Cron(schedule, { ...place, sloppyRanges: true, fixedTimeRule: 'no-wildcard' }))) ||
    fail('schedule', schedule, 'is not five fields of cron: minute, hour, day, month and weekday');
  const startAfter = (time: number): number => cron.nextRun(new Date(time))?.getTime() ?? Infinity;
  if (startAfter(now) === Infinity) fail('schedule', schedule, 'never occurs');

  return (time) => {
    // Croner looks strictly before a time, and every start is on a whole second.
    const [last] = cron.previousRuns(1, new Date(Math.floor(time / 1000) * 1000 + 1000));
    const end = (last?.getTime() ?? -Infinity) + length;
    return end > time ? { isActive: true, until: end } : { isActive: false, until: startAfter(time) };
  };
}
