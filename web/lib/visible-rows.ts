// Long lists draw only the rows in view. Rows have one height, the CSS variable `--row` of the list, and the page scrolls.

import type { RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { rowAfter } from './keys.ts';

/** Rows are drawn in blocks, so that most frames of a scroll draw nothing. */
const BLOCK = 12;

export interface VisibleRows<T extends HTMLElement> {
  /** For the element that holds the rows. */
  readonly list: { ref: RefObject<T | null>; style: Record<string, number>; onKeyDown: (event: KeyboardEvent) => void };
  readonly indexes: readonly number[];
  /** For each row. */
  readonly row: (index: number) => { 'data-index': number; style: Record<string, number>; onFocusIn: () => void };
  /** The one row that Tab stops at. It is always drawn, so that it keeps the focus. */
  readonly active: number;
  readonly focus: (index: number) => void;
}

export function useVisibleRows<T extends HTMLElement>(count: number): VisibleRows<T> {
  const ref = useRef<T>(null);
  const [first, setFirst] = useState(0);
  const [size, setSize] = useState(3 * BLOCK);
  const [chosen, setChosen] = useState({ index: 0, takesFocus: false });
  const active = Math.min(chosen.index, count - 1);

  useLayoutEffect(() => {
    const measure = () => {
      if (!ref.current || count === 0) return;
      const { top, height } = ref.current.getBoundingClientRect();
      if (height === 0) return;
      const block = (BLOCK * height) / count;
      setFirst(Math.max(0, Math.floor(-top / block) - 1) * BLOCK);
      setSize((Math.ceil(innerHeight / block) + 3) * BLOCK);
    };
    measure();
    const stop = new AbortController();
    for (const type of ['scroll', 'resize']) addEventListener(type, measure, { passive: true, signal: stop.signal });
    return () => stop.abort();
  }, [count]);

  useLayoutEffect(() => {
    const row = chosen.takesFocus && ref.current?.querySelector<HTMLElement>(`[data-index="${chosen.index}"]`);
    if (row) (row.querySelector<HTMLElement>('[tabindex="0"]') ?? row).focus();
  }, [chosen]);

  const focus = (index: number) => setChosen({ index, takesFocus: true });
  const onKeyDown = (event: KeyboardEvent) => {
    const next = event.metaKey || event.ctrlKey ? undefined : rowAfter(event.key, active, count);
    if (next === undefined) return;
    event.preventDefault();
    focus(next);
  };
  const inView = Array.from({ length: Math.max(0, Math.min(size, count - first)) }, (_, offset) => first + offset);
  return {
    list: { ref, style: { '--rows': count }, onKeyDown },
    indexes: count === 0 || inView.includes(active) ? inView : [...inView, active].sort((a, b) => a - b),
    row: (index) => ({
      'data-index': index,
      style: { '--index': index },
      onFocusIn: () => index !== chosen.index && setChosen({ index, takesFocus: false }),
    }),
    active,
    focus,
  };
}
