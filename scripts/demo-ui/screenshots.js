// node scripts/demo-ui/screenshots.js
//
// Takes the manual's pictures of the web view again, from a demo of its own. They are set in Inter, if that is installed.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { launchBrowser } from '../support/browser.js';
import { ROOT } from '../support/tools.js';

const PICTURES = [
  { name: 'web-apps', path: '/', shows: 'CrashLoopBackOff', colorScheme: 'light', height: 600 },
  { name: 'web-plan', path: '/apps/shop/storefront/plan', shows: 'http2 on', colorScheme: 'dark', height: 900 },
];

const browser = await launchBrowser();
const demo = spawn(process.execPath, [join(ROOT, 'scripts/demo-ui.js'), '--no-open'], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
const ended = once(demo, 'close');
try {
  const [address] = await Promise.race([once(createInterface({ input: demo.stdout }), 'line'), ended]);
  const page = await browser.newPage({ deviceScaleFactor: 1.5 });
  // Playwright itself writes no WebP, which is a fifth of the size.
  const devTools = await page.context().newCDPSession(page);
  await page.goto(address);
  await page.getByRole('table').waitFor();
  for (const { name, path, shows, colorScheme, height } of PICTURES) {
    await page.setViewportSize({ width: 1200, height });
    await page.emulateMedia({ colorScheme });
    await page.goto(new URL(path, address).href);
    await page.getByText(shows).first().waitFor();
    const clip = { x: 0, y: 0, width: 1200, height, scale: 1.5 };
    const { data } = await devTools.send('Page.captureScreenshot', { format: 'webp', quality: 80, clip });
    writeFileSync(join(ROOT, 'docs/images', `${name}.webp`), data, 'base64');
  }
} finally {
  demo.kill();
  await Promise.all([browser.close(), ended]);
}
