// npm run bench:ui -- [--apps N] [--objects N]
//
// The web view in headless Chromium, with `trueup ui` and a control plane on the same machine. Each load has an empty
// browser cache, and is timed from the start of the navigation to the frame that shows the rows.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { gzipSync } from 'node:zlib';
import { apply, connect, plan } from '../dist/index.js';
import { launchBrowser } from '../scripts/support/browser.js';
import { startSandbox } from '../scripts/support/sandbox.js';
import { TRUEUP } from '../scripts/support/tools.js';
import { objectsOf } from './server/repository.js';
import { bareClient, percentile } from './service.js';

const { values } = parseArgs({
  options: { apps: { type: 'string', default: '1000' }, objects: { type: 'string', default: '5000' } },
});
const [APPS, OBJECTS] = [Number(values.apps), Number(values.objects)];
const [NAMESPACES, LOADS, CHANGES] = [10, 5, 7];
const [ROW, ITEM] = ['[role=rowheader]', '[role=treeitem]'];
const spread = (times) =>
  `median ${percentile(times, 0.5).toFixed(0)} ms, worst ${Math.max(...times).toFixed(0)} ms, of ${times.length}`;

async function deploy(app, namespace, objects) {
  for await (const _ of apply(await plan(cluster, { app, namespace, objects })));
}

async function deployApps() {
  for (let index = 0; index < NAMESPACES; index++)
    await client.send('POST', '/api/v1/namespaces', { metadata: { name: `team-${index}` } });
  // With no controllers a Deployment never becomes ready, so the apps have none.
  const indexes = Array.from({ length: APPS }).keys();
  const worker = async () => {
    for (const index of indexes)
      await deploy(`app-${index}`, `team-${index % NAMESPACES}`, objectsOf(`app-${index}`, 'first').slice(0, 2));
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

/** Resolves to its address, the moment that it has printed one. */
async function restartUi() {
  ui?.kill();
  if (ui) await once(ui, 'close');
  ui = spawn(process.execPath, [TRUEUP, 'ui', '--no-open'], {
    env: sandbox.env,
    cwd: sandbox.folder,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const [address] = await once(createInterface({ input: ui.stdout }), 'line');
  ({ origin } = new URL(address));
  return address;
}

/** Runs in the page. Resolves to the time of the frame in which `selector` first matches. */
function whenShown(selector) {
  return new Promise((resolve) => {
    const check = () =>
      document.querySelector(selector)
        ? requestAnimationFrame(() => resolve(Date.now()))
        : requestAnimationFrame(check);
    check();
  });
}

async function load(page, url, selector) {
  await page.goto('about:blank');
  await page.goto(url, { waitUntil: 'commit' });
  return (await page.evaluate(whenShown, selector)) - (await page.evaluate(() => performance.timeOrigin));
}

async function repeat(count, measure) {
  const times = [];
  for (let index = 0; index < count; index++) times.push(await measure(index));
  return times;
}

/** Runs in the page. Scrolls by 120 pixels a frame, and resolves to the time between frames. */
async function scroll() {
  const times = [];
  for (let last = await new Promise(requestAnimationFrame); times.length < 180;) {
    scrollBy(0, 120);
    const now = await new Promise(requestAnimationFrame);
    times.push(now - last);
    last = now;
  }
  return times;
}

/** From before the request that edits a member, to the frame that says so. */
async function timeDrift(page, path, selector) {
  await sleep(1000);
  const shown = page.evaluate(whenShown, selector);
  const started = Date.now();
  await client.send('PATCH', path, { data: { revision: 'edited' } });
  return (await shown) - started;
}

async function measureList(page) {
  const cold = await repeat(LOADS, async () => load(page, await restartUi(), ROW));
  console.log(`${APPS} apps, the moment that trueup ui has started: ${spread(cold)}`);
  const scripts = await page.evaluate(() =>
    performance
      .getEntries()
      .map(({ name }) => name)
      .filter((name) => name.endsWith('.js')),
  );
  const sizes = await Promise.all(scripts.map(async (url) => gzipSync(await (await fetch(url)).arrayBuffer()).length));
  console.log(`script at first: ${(sizes.reduce((sum, size) => sum + size) / 1000).toFixed(1)} kB gzipped`);
  console.log(`${APPS} apps: ${spread(await repeat(LOADS, () => load(page, origin, ROW)))}`);

  await load(page, `${origin}/?show=drifted`, '.empty');
  const inList = await repeat(CHANGES, (index) =>
    timeDrift(
      page,
      `/api/v1/namespaces/team-${index}/configmaps/app-${index}`,
      `a[href="/apps/team-${index}/app-${index}"]`,
    ),
  );
  console.log(`a change shows in the list: ${spread(inList)}`);
}

async function measureApp(page) {
  const large = `${origin}/apps/default/large?unfold=all`;
  console.log(`an app of ${OBJECTS} objects: ${spread(await repeat(LOADS, () => load(page, large, ITEM)))}`);
  const frames = await page.evaluate(scroll);
  console.log(`a frame while it scrolls: ${spread(frames)}; ${frames.filter((time) => time > 25).length} dropped`);
  await page.evaluate(() => scrollTo(0, 0));
  const inApp = await repeat(CHANGES, (index) =>
    timeDrift(page, `/api/v1/namespaces/default/configmaps/large-${index}`, `[data-index="${index}"] .icon-drift`),
  );
  console.log(`a change shows in that app: ${spread(inApp)}`);
}

const browser = await launchBrowser();
const sandbox = await startSandbox({ names: ['sandbox', '--no-workloads'] });
const client = bareClient(sandbox);
const cluster = await connect({ kubeconfig: sandbox.kubeconfig });
let ui, origin;
try {
  await deployApps();
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  const devTools = await page.context().newCDPSession(page);
  await devTools.send('Network.enable');
  await devTools.send('Network.setCacheDisabled', { cacheDisabled: true });
  await measureList(page);
  await page.goto('about:blank');
  await deploy(
    'large',
    'default',
    Array.from({ length: OBJECTS }, (_, index) => objectsOf(`large-${index}`, 'first')[1]),
  );
  await measureApp(page);
} finally {
  ui?.kill();
  client.close();
  cluster.close();
  await browser.close();
  await sandbox.down();
}
