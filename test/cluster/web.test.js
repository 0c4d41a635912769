// The web view in Chromium, with the apps of `npm run demo:ui`. The tests share them, and run in order.

import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { configMap, gateway, object } from '../../scripts/demo-ui/manifests.js';
import { findChromium, INSTALL_CHROMIUM } from '../../scripts/support/browser.js';
import { eventually } from '../support/process.js';
import { ownWebView } from '../support/web.js';

const MARKUP = '<img src=x onerror=alert(1)><b>bold</b>';
const hasBrowser = Boolean(process.env.CI ?? findChromium());
if (!hasBrowser) console.warn(`Skipping the browser tests. ${INSTALL_CHROMIUM}`);

describe.runIf(hasBrowser)('the web view', () => {
  const w = ownWebView();
  const read = (path) => w.client.send('GET', path);
  const deployment = (namespace, name) => read(`/apis/apps/v1/namespaces/${namespace}/deployments/${name}`);
  const imageOf = async (...where) => (await deployment(...where)).spec.template.spec.containers[0].image;
  const configMaps = async (namespace) =>
    (await read(`/api/v1/namespaces/${namespace}/configmaps`)).items.map(({ metadata }) => metadata.name);
  const names = (tab) => tab.page.locator('[role=rowheader] b').allInnerTexts();
  const listed = (tab) => expect.poll(() => names(tab), { timeout: 60_000 });

  afterEach(() => expect(w.tabs.flatMap(({ faults }) => faults.splice(0))).toEqual([]));

  describe('of `trueup ui`', () => {
    let ui, tab, page;
    beforeAll(async () => {
      ui = await w.startUi(w.lasting);
      tab = await w.openTab(ui.origin);
      ({ page } = tab);
      return tab.close;
    });

    test('asks for the printed address, and drops its token', async () => {
      await page.goto(ui.origin);
      await tab.sees('Open the address from your terminal');
      await page.goto(await ui.address());
      await tab.role('table', 'Apps').waitFor();
      expect(await tab.address()).toBe('/');
    });

    test('lists apps with trouble first, and keeps its filters in the address', async () => {
      await listed(tab).toEqual([
        'checkout',
        'billing',
        'dashboards',
        'storefront',
        'catalog',
        'gateway',
        'gateway',
        'gateway',
        'postgres',
      ]);
      await tab.sees(
        /checkout shop Degraded Auto-sync .*CrashLoopBackOff.* [0-9a-f]{7} (just now|\dm ago)/,
        tab.role('table', 'Apps'),
      );
      await tab.isAccessible();

      await tab.click('link', 'Waiting 2');
      await tab.role('combobox', 'Namespace').selectOption('shop');
      await listed(tab).toEqual(['storefront']);
      expect(await tab.address()).toBe('/?show=waiting&namespace=shop');
      await tab.visit('/?health=degraded');
      await listed(tab).toEqual(['checkout']);
      await tab.visit('/?sync=none&q=shop');
      await tab.sees('No app matches');
      await tab.click('link', 'Clear filters');
    });

    test('leads by keyboard from the list to the log of a crashing Pod', async () => {
      w.relays[0].intercept = ({ path }, { text }) =>
        path.includes('/log?') && text(path.includes('previous=true') ? 'the run before\n' : `panic: ${MARKUP}\n`);
      await tab.press('?');
      await tab.sees('Move through a list', tab.role('dialog', 'Keys'));
      await tab.press('Escape', '/');
      await page.keyboard.type('shop/c');
      await listed(tab).toEqual(['checkout', 'catalog']);
      await tab.press('ArrowDown');
      await tab.sees('checkout', tab.focused());
      await tab.press('j');
      await tab.sees('catalog', tab.focused());
      await tab.press('k');
      await tab.sees('checkout', tab.focused());
      await tab.press('Enter');
      await tab.sees(/Deployment.*CrashLoopBackOff/, page.locator('.verdict'));

      // The way down to the failure is unfolded, and comes first.
      await tab.sees(/^Deployment checkout \w+ .* ReplicaSet .* Pod checkout-\S+ Failed/, tab.role('tree', 'Objects'));
      expect(await tab.role('link', 'See the log').getAttribute('href')).toMatch(/object=Pod.*&view=logs$/);
      await tab.isAccessible();
      await tab.press('/');
      for (const [key, text] of [
        ['ArrowDown', /^Deployment/],
        ['ArrowRight', /^ReplicaSet/],
        ['ArrowRight', /^Pod/],
      ]) {
        await tab.press(key);
        await tab.sees(text, tab.focused());
      }
      await tab.press('Enter');
      const drawer = page.getByRole('dialog');
      await tab.sees('kind: Pod', drawer);
      await tab.isAccessible();
      await tab.role('link', 'Logs').press('Enter');
      await tab.sees(`panic: ${MARKUP}`, drawer);
      await tab.role('checkbox', 'Before its last restart').press('Space');
      await tab.sees('the run before', drawer);
      expect(await tab.address()).toMatch(
        /^\/apps\/shop\/checkout\?object=Pod\/shop\/checkout-.*&view=logs&previous=true$/,
      );

      await tab.press('Escape');
      await tab.sees(/^Pod/, tab.focused());
      await tab.press('Home');
      await tab.sees(/^Deployment/, tab.focused());
      await tab.press('ArrowLeft');
      await tab.sees(/^(?!.*ReplicaSet checkout)/, tab.role('tree', 'Objects'));
    });

    test('shows Events, hides a Secret, and says who caused a drift', async () => {
      await tab.visit('/apps/shop/checkout?object=Deployment.apps/shop/checkout&view=events');
      await tab.sees('ScalingReplicaSet', tab.role('region', 'Events'));
      await tab.visit('/apps/shop/checkout?object=Secret/shop/checkout');
      await tab.sees('apiKey:', tab.role('region', 'YAML'));
      expect(await page.content()).not.toMatch(new RegExp(`only-an-example|${btoa('only-an-example')}`));

      await page.goto(`${ui.origin}/apps/payments/billing`);
      await tab.sees('has drifted', page.locator('.verdict'));
      expect(await page.getByRole('treeitem').count()).toBeLessThan(5);
      await tab.click('link', 'See the drift');
      await tab.sees('spec.replicas 3 → 2 set by kubectl-edit', tab.role('region', 'Drift'));
      await tab.isAccessible();
      await page.goBack();
      await page.getByRole('dialog').waitFor({ state: 'detached' });
    });

    test('compares revisions, and rolls back only by the plan that it has shown', async () => {
      await tab.visit('/apps/shop/catalog/history');
      await tab.sees(/Revision 2 .*Show more products on a page [0-9a-f]{7} Catalog team.* Revision 1 .*Platform team/);
      await tab.sees('data.pageSize "20" → "48"', tab.role('group', /^Differences/));
      await tab.isAccessible();
      await tab.visit('/apps/shop/catalog/history?from=2');
      await tab.role('combobox', 'To').selectOption('1');
      await tab.sees('data.pageSize "48" → "20"');
      await tab.click('link', 'Revision 1');
      await tab.sees('added Deployment catalog');

      await tab.visit('/apps/payments/billing/history');
      await tab.click('link', 'Roll back to revision 1');
      await tab.sees('"registry.example/billing:1.7.1" → "registry.example/billing:1.6.0"');
      await w.client.send('PATCH', '/api/v1/namespaces/payments/configmaps/billing', { data: { vat: MARKUP } });
      await tab.click('button', 'Roll back');
      await tab.sees('Nothing was written');
      expect(await imageOf('payments', 'billing')).toMatch(/1\.7\.1$/);

      await tab.click('button', 'Plan again');
      await tab.sees(`data.vat "${MARKUP}" → "19"`);
      await tab.click('button', 'Roll back');
      await tab.role('heading', 'Rolled back').waitFor();
      await tab.sees(/2 of 2 .*Deployment billing Ready/, tab.role('group', 'Progress'));
      expect(await imageOf('payments', 'billing')).toMatch(/1\.6\.0$/);
      await tab.sees('is healthy', page.locator('.verdict'));
      await tab.isAccessible();
    });

    test('plans the project, applies it wave by wave, and shows its fleet', async () => {
      await tab.click('link', 'Project');
      await tab.click('link', 'Plan prod');
      await tab.sees(/eu-1 Wave 1 1 to update.*gateway:1\.13\.0.* us-1 Wave 2 1 to update.* Plan: 3 to update/);
      await tab.click('button', 'Apply');
      await tab.role('heading', 'Applied').waitFor();
      await tab.sees(/^us-1 Ready 1 of 1/, tab.role('group', 'Progress us-1'));
      expect(await imageOf('edge-us-1', 'gateway')).toBe(gateway('1.13.0')[0].spec.template.spec.containers[0].image);

      await tab.click('link', 'Fleet 3');
      const grid = tab.role('region', 'Objects by cluster');
      await tab.sees(
        /Wave 1 · soaks 1s Wave 2 Object eu-1 Ready Release (\w+) · revision 2 eu-2 Ready Release \1/,
        grid,
      );
      await tab.sees('consent-banner Ready Ready – Not there', grid);
      await w.client.send('PATCH', '/api/v1/namespaces/edge-eu-2/configmaps/routes', { data: { upstream: 'other' } });
      await tab.sees(/ConfigMap routes Ready Drifted .* Ready/, grid);
      await tab.isAccessible();
      await grid.getByRole('link', { name: 'Drifted' }).click();
      await tab.sees('data.upstream "other" → "storefront"', tab.role('region', 'Drift'));
    });

    test('draws the dependencies, with a script that it loads only then', async () => {
      const hasGraph = () => page.evaluate(() => performance.getEntries().some(({ name }) => name.includes('/graph-')));
      expect(await hasGraph()).toBe(false);
      await tab.visit('/dependencies');
      await tab.sees(/postgres platform Fine catalog shop Fine Depends on platform\/postgres.*checkout shop Trouble/);
      expect(await page.locator('.graph > div > svg path').count()).toBe(4);
      expect(await hasGraph()).toBe(true);
      await tab.isAccessible();
      await page.getByRole('link', { name: /^postgres/ }).click();
      await tab.sees('platform postgres', page.getByRole('heading', { level: 1 }));
    });

    test("shows a hub's objects as they come", async () => {
      await tab.click('link', 'Hub');
      await tab.sees('This cluster is not a hub');
      // A hub needs further control planes, so this writes the record that it would.
      await w.scene.installCrds('hub');
      const path = '/apis/trueup.dev/v1/namespaces/default/federatedobjects';
      const template = object('v1', 'ConfigMap', 'settings', {}, { namespace: 'default' });
      await w.client.send('POST', path, object('trueup.dev/v1', 'FederatedObject', 'settings', { spec: { template } }));
      const clusters = [
        { cluster: 'eu-1', status: 'OK', ready: true },
        { cluster: 'us-1', status: 'WriteFailed', message: 'exceeded quota' },
      ];
      await w.client.send('PATCH', `${path}/settings/status`, { status: { clusters } });
      await tab.sees(/eu-1 .* us-1 .* ConfigMap default\/settings .* Ready WriteFailed exceeded quota/);
      await tab.isAccessible();
    });

    test('keeps the context and the theme, and says what is missing', async () => {
      await tab.role('combobox', 'Context').selectOption('us-1');
      await tab.click('link', 'Apps');
      expect(await tab.address()).toBe('/?context=us-1');
      await tab.click('button', 'Theme: system. Switch to light');
      await tab.click('button', 'Theme: light. Switch to dark');
      await page.goto(`${ui.origin}/apps/shop/nothing`);
      await tab.sees('Not found');
      expect(await page.evaluate(() => getComputedStyle(document.body).colorScheme)).toBe('dark');
    });

    test('offers no action if it is read-only, and says what to do once it has stopped', async (context) => {
      const own = await w.startUi(context, ['--read-only']);
      const reader = await w.openTab(own.origin);
      context.onTestFinished(reader.close);
      await reader.page.goto((await own.address()).replace('/#', '/apps/shop/storefront#'));
      await reader.click('link', 'View the plan');
      await reader.sees(/Read-only.*You may read it, but not run it/);
      expect(await reader.page.locator('main .button').allInnerTexts()).toEqual(['Plan again']);
      own.running.child.kill();
      await reader.sees('Disconnected. What you see may be out of date. If trueup ui has stopped, start it again');
    });
  });

  describe('of a server', () => {
    let tab;
    const user = (name) => ({ kind: 'User', name: `${name}@example.com` });
    const signIn = async (name, path) => {
      const own = await w.openTab(w.origin);
      await own.page.goto(w.origin + path);
      await own.role('link', 'Sign in').waitFor();
      if (name === 'alice') await own.isAccessible();
      await own.click('link', 'Sign in');
      await own.click('button', name);
      await own.sees(`${name}@example.com`);
      expect(await own.address()).toBe(path);
      return own;
    };
    beforeAll(async () => {
      for (const namespace of ['shop', 'platform']) await w.scene.grant(namespace, 'alice', user('alice'));
      await w.scene.grant('shop', 'bob', user('bob'), ['get', 'list', 'watch']);
      tab = await signIn('alice', '/apps/shop/storefront');
    });

    test('shows a user one namespace, and no action that they may not take', async (context) => {
      const bob = await signIn('bob', '/');
      context.onTestFinished(bob.close);
      await listed(bob).toEqual(['checkout', 'storefront', 'catalog']);
      await bob.sees('You may see only shop');
      await bob.visit('/apps/shop/catalog/history');
      await bob.sees('Revision 1 ');
      expect(await bob.page.locator('main .button').allInnerTexts()).toEqual([]);
      await bob.visit('/dependencies');
      await bob.sees('postgres platform Missing or hidden');
      await bob.visit('/apps/platform/postgres');
      await bob.sees(/You may not see this .* Ask an administrator/);
      await bob.click('button', 'Sign out');
      await bob.sees('Sign in to see your apps');
    });

    test('approves a plan, whose deletions, hooks and kept objects stand apart', async () => {
      await tab.sees('approval', tab.page.locator('.verdict'));
      await tab.click('link', 'Review and approve');
      await tab.sees('prune ConfigMap legacy-banner', tab.role('group', 'Deletions'));
      await tab.sees('Job migrate pre-upgrade', tab.role('group', 'Hooks that run first'));
      await tab.sees('keep PersistentVolumeClaim uploads', tab.role('group', 'Kept'));
      for (const text of ['spec.replicas 2 → 3', 'data.sessionKey (hidden)', '- expires 1h; + expires 7d;'])
        await tab.sees(text, tab.role('group', 'Changes'));
      await tab.isAccessible();
      await tab.click('button', 'Approve');
      await tab.role('heading', 'Approved').waitFor();
      await tab.sees(/5 of 5 .*legacy-banner Gone/, tab.role('group', 'Progress'));
      expect(await imageOf('shop', 'storefront')).toMatch(/3\.2\.0$/);
    });

    test('allows a held prune', async () => {
      await tab.visit('/apps/platform/dashboards');
      await tab.click('link', 'Review the prune');
      await tab.sees(/^Deletions 3 .*dashboard-orders/, tab.role('group', 'Deletions'));
      expect(await configMaps('platform')).toContain('dashboard-orders');
      await tab.click('button', 'Allow the prune');
      await tab.sees('3 of 3', tab.role('group', 'Progress'));
      expect(await configMaps('platform')).not.toContain('dashboard-orders');
    });

    test('refreshes, pauses with a reason, and resumes by a plan', async () => {
      await w.scene.commit('Platform team', MARKUP, { dashboards: [configMap('dashboard-latency', { title: 'p99' })] });
      await tab.click('button', 'Refresh');
      await tab.click('link', 'History');
      await tab.sees(MARKUP, tab.role('list', 'Revisions'));

      await tab.click('link', 'Pause');
      await tab.role('textbox', 'Reason').fill('Incident 42');
      await tab.isAccessible();
      await tab.press('Enter');
      await tab.sees('Incident 42', tab.page.locator('.verdict'));
      const path = '/api/v1/namespaces/platform/configmaps/dashboard-latency';
      await w.client.send('PATCH', path, { data: { title: 'by hand' } });
      await tab.sees('Drifted', tab.page.locator('.page-head'));
      await tab.click('link', 'Review and resume');
      await tab.sees('data.title "by hand" → "p99"');
      await tab.click('button', 'Resume');
      await tab.role('heading', 'Resumed').waitFor();
      await eventually(async () => (await read(path)).data.title === 'p99');
    });

    test('stays signed in through a restart, and catches up', async () => {
      await tab.visit('/?namespace=platform');
      await listed(tab).toEqual(['dashboards', 'postgres']);
      await w.stopServer();
      await tab.sees('Disconnected');
      const spec = { suspend: true, source: { git: { url: `${w.scene.site.url}/deploy` } } };
      await w.client.send(
        'POST',
        '/apis/trueup.dev/v1/namespaces/platform/apps',
        object('trueup.dev/v1', 'App', 'late', { spec }),
      );
      await w.startServer();
      await listed(tab).toContain('late');
      await tab.sees(/^(?!.*Disconnected)/);
      await tab.visit('/apps/platform/postgres');
      await tab.click('button', 'Refresh');
      await tab.sees('postgres has read its source again');
    });
  });
});
