// A browser's tab, as a user sees it: by roles, names and text.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { expect, vi } from 'vitest';

const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8');
const PATIENCE = 60_000;
const POLLING = { timeout: PATIENCE, interval: 100 };
const [DESKTOP, PHONE] = [
  { width: 1280, height: 800 },
  { width: 375, height: 700 },
];

/** Has cookies of its own. `faults` gathers script errors, breaches of the content security policy, and requests to others. */
export async function openTab(browser, origins) {
  const context = await browser.newContext({ viewport: DESKTOP, reducedMotion: 'reduce' });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => origins.includes(new URL(request.url()).origin) || faults.push(request.url()));

  const role = (kind, name, within = page) => within.getByRole(kind, { name, exact: true });
  const axe = async (options) => {
    if (!(await page.evaluate(() => 'axe' in window))) await page.evaluate(`${AXE};0`);
    const violations = await page.evaluate(
      async (given) => (await window.axe.run({ ...given, resultTypes: ['violations'] })).violations,
      options,
    );
    return violations
      .filter(({ impact }) => impact === 'serious' || impact === 'critical')
      .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html}: ${failureSummary}`));
  };
  return {
    page,
    faults,
    role,
    close: () => context.close(),
    click: (kind, name, within) => role(kind, name, within).click(),
    press: async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    },
    /** Waits until the element's text, with its white space collapsed, has this. */
    sees: (text, within = page.locator('body')) =>
      vi.waitFor(async () => expect((await within.innerText()).replace(/\s+/g, ' ')).toMatch(text), POLLING),
    /** As the browser's own buttons do, with no page load. */
    visit: (path) =>
      page.evaluate((href) => {
        history.pushState(null, '', href);
        dispatchEvent(new PopStateEvent('popstate'));
      }, path),
    address: () => page.evaluate(() => decodeURIComponent(location.pathname + location.search + location.hash)),
    focused: () => page.locator(':focus'),
    /** What is on the screen passes axe, has enough contrast in the dark too, and fits a phone. */
    isAccessible: async () => {
      expect(await axe()).toEqual([]);
      await page.emulateMedia({ colorScheme: 'dark' });
      await page.setViewportSize(PHONE);
      expect(await axe({ runOnly: ['color-contrast', 'scrollable-region-focusable'] })).toEqual([]);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(PHONE.width);
      await page.emulateMedia({ colorScheme: 'light' });
      await page.setViewportSize(DESKTOP);
    },
  };
}
