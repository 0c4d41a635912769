import fc from 'fast-check';
import { expect, test } from 'vitest';
import { windowState } from '../../src/server/app/windows.ts';

const [MINUTE, HOUR] = [60_000, 3_600_000];
const [allow, deny] = ['allow', 'deny'].map((kind) => (schedule, duration, timeZone) => ({
  kind,
  schedule,
  duration,
  timeZone,
}));
const at = (time) => time && Date.parse(`${time}Z`);
const office = allow('0 9 * * MON-fri', '8h');
const berlin = (schedule, duration) => allow(schedule, duration, 'Europe/Berlin');

// 2026-01-05 is a Monday. Berlin's clocks go forward on 03-29 and back on 10-25, both at 01:00 UTC.
test.each([
  ['no windows', undefined, '2026-01-05T12:00', true, undefined],
  ['an empty list', [], '2026-01-05T12:00', true, undefined],
  ['just before a start', [office], '2026-01-05T08:59:59.999', false, '2026-01-05T09:00'],
  ['at a start', [office], '2026-01-05T09:00', true, '2026-01-05T17:00'],
  ['at an end', [office], '2026-01-09T17:00', false, '2026-01-12T09:00'],
  ['only a deny', [deny('0 22 * * *', '10h')], '2026-01-05T12:00', true, '2026-01-05T22:00'],
  ['a deny from the day before', [deny('0 22 * * *', '10h')], '2026-01-05T03:00', false, '2026-01-05T08:00'],
  ['a deny in an allow', [office, deny('0 12 * * *', '1h')], '2026-01-05T12:30', false, '2026-01-05T13:00'],
  ['a deny that outlasts an allow', [office, deny('0 12 5 1 *', '6h')], '2026-01-05T12:30', false, '2026-01-06T09:00'],
  ['allows that touch', [office, allow('0 17 * * *', '1h')], '2026-01-05T10:00', true, '2026-01-05T18:00'],
  ['occurrences that overlap', [allow('* 9-10 * * *', '5m')], '2026-01-05T09:00', true, '2026-01-05T11:04'],
  ['a step from a number', [allow('5/20 * * * *', '1m')], '2026-01-05T09:06', false, '2026-01-05T09:25'],
  ['a day or a weekday', [allow('0 0 7 * 5', '1h')], '2026-01-05T09:00', false, '2026-01-07T00:00'],
  ['a leap day', [allow('0 0 29 2 *', '24h')], '2026-01-05T09:00', false, '2028-02-29T00:00'],
  [
    'a long deny over a frequent allow',
    [allow('*/2 * * * *', '1m'), deny('0 0 1 1 *', '720h')],
    '2026-01-05T09:00',
    false,
    '2026-01-31T00:00',
  ],
  ['a zone in lower case', [allow('0 9 * * *', '1h', 'asia/kathmandu')], '2026-01-05T03:00', false, '2026-01-05T03:15'],
  ['the first day of summer time', [berlin('0 9 * * *', '1h')], '2026-03-28T09:00', false, '2026-03-29T07:00'],
  ['before a skipped start', [berlin('30 2,14 * * *', '1h')], '2026-03-29T00:00', false, '2026-03-29T01:00'],
  ['at a skipped start', [berlin('30 2,14 * * *', '1h')], '2026-03-29T01:00', true, '2026-03-29T02:00'],
  ['a repeated start', [berlin('30 2 * * *', '20m')], '2026-10-25T00:40', true, '2026-10-25T00:50'],
  ['its second time', [berlin('30 2 * * *', '20m')], '2026-10-25T01:40', false, '2026-10-26T01:30'],
  ['a repeated hour', [berlin('* 2 * * *', '1m')], '2026-10-25T00:10', true, '2026-10-25T02:00'],
  ['a duration across a change', [berlin('0 0 * * *', '6h')], '2026-10-25T00:00', true, '2026-10-25T04:00'],
])('%s', (_, windows, now, isOpen, changesAt) => {
  expect(windowState(windows, at(now))).toEqual({ isOpen, changesAt: at(changesAt) });
});

test('windows that never change give a time to ask again, however many there are', () => {
  const now = at('2026-01-05T12:00');
  expect(windowState([deny('* * * * *', '1h')], now)).toEqual({ isOpen: false, changesAt: now + 300 * HOUR });
  const many = Array.from({ length: 32 }, () => allow('* * * * *', '1m'));
  expect(windowState(many, now)).toEqual({ isOpen: true, changesAt: now + 10 * MINUTE });
});

test.each([
  ...['', '* * * *', '* * * * * *', '60 * * * *', '*/0 * * * *', '@daily', '0 0 * 3 0L', '2026-01-05T12:00:00'].map(
    (schedule) => [allow(schedule, '1h'), `windows[1].schedule is "${schedule}", which is not five fields`],
  ),
  [deny('0 0 30 2 *', '1h'), 'windows[1].schedule is "0 0 30 2 *", which never occurs'],
  [allow('* * * * *', '0s'), 'windows[1].duration is "0s"'],
  [allow('* * * * *', '1d'), 'windows[1].duration is "1d"'],
  [allow('* * * * *', '1h', 'Mars/Olympus'), 'windows[1].timeZone is "Mars/Olympus"'],
])('%j is refused', (window, message) => {
  expect(() => windowState([office, window], at('2026-01-05T12:00'))).toThrow(
    expect.objectContaining({ problems: [{ code: 'InvalidApp', message: expect.stringContaining(message) }] }),
  );
});

test('around a change of the clocks, the state is what a walk through every quarter of an hour finds', () => {
  const STEP = 15 * MINUTE;
  // A zone, the time of a change, and the offsets in hours before and after it.
  const changes = [
    ['UTC', '2026-01-05T00:00', 0, 0],
    ['Europe/Berlin', '2026-03-29T01:00', 1, 2],
    ['America/New_York', '2026-11-01T06:00', -4, -5],
    ['Australia/Lord_Howe', '2026-10-03T15:30', 10.5, 11],
  ];
  const windows = fc.record({
    kind: fc.constantFrom('allow', 'deny'),
    minutes: fc.subarray([0, 15, 30, 45], { minLength: 1 }),
    hours: fc.option(fc.subarray([0, 1, 2, 3, 4, 23], { minLength: 1 })),
    steps: fc.integer({ min: 1, max: 12 }),
  });
  const inputs = [fc.constantFrom(...changes), fc.array(windows, { maxLength: 3 }), fc.nat(8 * HOUR)];
  const property = fc.property(...inputs, ([timeZone, when, before, after], some, elapsed) => {
    const change = at(when);
    const wallClock = (time) => time + (time < change ? before : after) * HOUR;
    const starts = ({ minutes, hours }, time) => {
      const matches = (wall) =>
        minutes.includes(new Date(wall).getUTCMinutes()) && (hours?.includes(new Date(wall).getUTCHours()) ?? true);
      if (!hours) return matches(wallClock(time));
      // A fixed time starts when the clock first reaches or passes it.
      const reached = Math.max(wallClock(time - STEP), time >= change ? wallClock(change - STEP) : 0);
      for (let wall = reached + STEP; wall <= wallClock(time); wall += STEP) if (matches(wall)) return true;
      return false;
    };
    const isActive = (kind, time) =>
      some.some(
        (window) =>
          window.kind === kind &&
          Array.from({ length: window.steps }).some((_, back) => starts(window, time - (time % STEP) - back * STEP)),
      );
    const isOpenAt = (time) =>
      !isActive('deny', time) && (isActive('allow', time) || some.every(({ kind }) => kind === 'deny'));

    const now = change - 4 * HOUR + elapsed;
    const specs = some.map(({ kind, minutes, hours, steps }) => ({
      kind,
      schedule: `${minutes.join()} ${hours?.join() ?? '*'} * * *`,
      duration: `${steps * 15}m`,
      timeZone,
    }));
    const { isOpen, changesAt = Infinity } = windowState(specs, now);
    const horizon = now + 12 * HOUR;
    let expected = now - (now % STEP) + STEP;
    while (expected < horizon && isOpenAt(expected) === isOpenAt(now)) expected += STEP;
    expect([isOpen, Math.min(changesAt, horizon)]).toEqual([isOpenAt(now), Math.min(expected, horizon)]);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});
