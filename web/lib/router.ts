// The address is the state of every view, so links, reloads and the back button all work.

import { Store, useStore } from './store.ts';

export type Query = Readonly<Record<string, string | number | undefined>>;

const address = new Store(new URL(location.href));

export function useAddress(): URL {
  return useStore(address);
}

export function useParam(name: string): string | undefined {
  return useAddress().searchParams.get(name) ?? undefined;
}

export function navigate(href: string, { replace = false } = {}): void {
  const isOtherPage = new URL(href, location.href).pathname !== location.pathname;
  history[replace ? 'replaceState' : 'pushState'](null, '', href);
  address.set(new URL(location.href));
  if (isOtherPage) scrollTo(0, 0);
}

/** Parameters that are empty or undefined are taken away. */
export function withQuery(href: string, query: Query): string {
  const url = new URL(href, location.href);
  for (const [name, value] of Object.entries(query)) {
    if (value === undefined || value === '') url.searchParams.delete(name);
    else url.searchParams.set(name, String(value));
  }
  return url.pathname + url.search;
}

/** The present view, with some parameters changed. */
export function here(query: Query): string {
  return withQuery(location.href, query);
}

/** For filters and the like, which should not fill the browser's history. */
export function setParams(query: Query): void {
  navigate(here(query), { replace: true });
}

/** Makes plain links change the view without a page load. One with a `target` is left to the browser. */
export function followLinks(): void {
  addEventListener('popstate', () => address.set(new URL(location.href)));
  addEventListener('click', (event) => {
    const link = event.target instanceof Element ? event.target.closest('a') : null;
    const href = link?.getAttribute('href');
    const isPlain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey || event.defaultPrevented);
    if (!href?.startsWith('/') || link?.hasAttribute('target') || !isPlain) return;
    event.preventDefault();
    navigate(href);
  });
}
