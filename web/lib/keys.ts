import { useEffect, useRef } from 'preact/hooks';

/** A key that works anywhere on the page, except while the user types or a dialog is open. */
export function useKey(key: string, act: () => void): void {
  const latest = useRef(act);
  latest.current = act;
  useEffect(() => {
    const listener = (event: KeyboardEvent) => {
      const isTyping = event.target instanceof Element && event.target.closest('input, textarea, select');
      const isTaken = event.metaKey || event.ctrlKey || event.altKey || event.defaultPrevented;
      if (event.key !== key || isTyping || isTaken || document.querySelector(':modal')) return;
      event.preventDefault();
      latest.current();
    };
    addEventListener('keydown', listener);
    return () => removeEventListener('keydown', listener);
  }, [key]);
}

/** Where a key moves in a list of `count` rows. Undefined for any other key. */
export function rowAfter(key: string, index: number, count: number): number | undefined {
  const steps: Partial<Record<string, number>> = {
    ArrowDown: 1,
    j: 1,
    ArrowUp: -1,
    k: -1,
    PageDown: 10,
    PageUp: -10,
    End: count,
    Home: -count,
  };
  const step = steps[key];
  return step === undefined ? undefined : Math.max(0, Math.min(index + step, count - 1));
}
