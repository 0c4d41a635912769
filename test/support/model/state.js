// `trueup state watch`. Each Widget refers to a Secret and owns a ConfigMap, and every edit is a change to what is saved.
// What is guarded is in the checkpoint: the last copy of a missing Secret, and the state of a terminating Widget.

import { expect } from 'vitest';
import { fixture } from '../fixture.js';
import { configMap, secret, widget } from '../objects.js';
import { ownedBy, refersTo } from '../state.js';
import { EDITS, orRefusal, suits } from './edits.js';
import { disturb } from './network.js';
import { runService, unlessEqual } from './service.js';
import { byName, nameOf, openSite } from './site.js';
import { defineWidgets } from './widgets.js';

/** The first is never deleted, since a save refuses a source that has no Widget left. */
const NAMES = ['anchor', 'a', 'b', 'c'];
const HOLD = 'example.com/hold';

/** `state show` hides a Secret's values. A fresh save would find any that is out of date. */
function contentOf(object) {
  const { kind, metadata, spec, data, status } = object ?? {};
  return object && { labels: metadata.labels, spec, data: kind === 'Secret' ? Object.keys(data ?? {}) : data, status };
}

export async function stateModel(context, sandbox, random) {
  const t = await fixture(context, sandbox);
  const kind = await defineWidgets(t);
  const site = await openSite('cluster', t.client, t.ns, [kind, 'Secret', 'ConfigMap']);
  const store = ['--store sandbox --store-namespace', `${t.ns}-store`];
  const selection = ['cp -n', t.ns, '--kind', kind, ...store];
  const objectsOf = (name) => [widget(t.group, name), secret(name), configMap(name)];

  /** As an operator would: makes whatever is missing of a Widget, and gives it new state. */
  const provision = async (name, { below }) => {
    const id = String(below(1000));
    const ensure = async (object) => (await site.get(object)) ?? site.create(object);
    await ensure(secret(name, { p: id }, { labels: { tier: 'x' } }));
    const live = await ensure(widget(t.group, name, { replicas: 1, items: ['first', 'second'] }));
    await site.patch(live, { status: { id, ...refersTo(name) } }, 'status');
    await site.patch(await ensure(configMap(name)), { metadata: ownedBy(live), data: { p: id } });
    return [name, id];
  };
  const onWidget = (act) => async (own) => {
    const live = await site.get(widget(t.group, own.pick(NAMES.slice(1))));
    return live && [nameOf(live), await orRefusal(act(live).then(() => undefined))];
  };
  const editing = (style) => async (own) => {
    const names = style.deletes ? NAMES.slice(1) : NAMES;
    const live = await site.get(own.pick(names.flatMap(objectsOf).filter((object) => suits(style, object))));
    if (!live || live.metadata.finalizers) return undefined;
    return [nameOf(live), await orRefusal(style.edit(site, live, own))];
  };
  const edits = Object.fromEntries(Object.entries(EDITS).map(([name, style]) => [name, editing(style)]));
  const provisionAny = (own) => orRefusal(provision(own.pick(NAMES), own));
  const lives = {
    provision: provisionAny,
    'provision another': provisionAny,
    'delete a Widget': onWidget(site.delete),
    'delete a Secret': async ({ pick }) => {
      const live = await site.get(secret(pick(NAMES)));
      if (live) await site.delete(live);
      return live && nameOf(live);
    },
    'begin to finalize': onWidget((live) => site.patch(live, { metadata: { finalizers: [HOLD] } }).then(site.delete)),
    finalize: async () => {
      const held = [...(await site.read()).values()].filter(({ metadata }) => metadata.finalizers?.includes(HOLD));
      for (const live of held) await site.patch(live, { metadata: { finalizers: null } });
      return held.map(nameOf);
    },
  };

  /** The cluster and the checkpoint at the last check. */
  let last = { objects: new Map(), saved: new Map() };
  const read = async () => {
    const [objects, { stdout }] = await Promise.all([site.read(), t.trueup(['state show cp -o json', ...store])]);
    const { objects: entries = [], checkpoint } = JSON.parse(stdout);
    const saved = byName(entries.map(({ object }) => object));
    for (const name of NAMES) {
      const [was, is] = [last.objects, objects].map((known) => known.get(`Widget/${name}`));
      if (!was?.status?.resources || was.metadata.uid !== is?.metadata.uid) continue;
      for (const key of [`Widget/${name}`, `Secret/${name}`].filter((one) => last.saved.has(one)))
        expect(saved.has(key), `${key} is still needed, and has left the checkpoint`).toBe(true);
    }
    const writes = t.relay.writes().filter(({ path }) => path.includes(`/${t.ns}/`) && !path.includes('/leases'));
    expect(
      writes.map(({ path }) => path),
      'its writes to the source',
    ).toEqual([]);
    return { objects, saved, checkpoint };
  };

  /** Such a Widget may keep an earlier entry, and which that is depends on when the watcher looked. */
  const isInTransit = (live) => live && (live.metadata.deletionTimestamp || !live.status);

  const differences = ({ objects, saved }) =>
    NAMES.flatMap((name) => {
      const keys = objectsOf(name).map(nameOf);
      const [live, login, owned] = keys.map((key) => objects.get(key));
      if (isInTransit(live)) return [];
      const isOwned = live && owned?.metadata.ownerReferences?.[0].uid === live.metadata.uid;
      const wanted = [live, live?.status.resources && (login ?? saved.get(keys[1])), isOwned ? owned : undefined];
      return keys.flatMap((key, at) =>
        unlessEqual(`the saved ${key}`, contentOf(saved.get(key)), contentOf(wanted[at])),
      );
    });

  const status = async ({ objects, checkpoint }, running) => {
    const widgets = NAMES.flatMap((name) => objects.get(`Widget/${name}`) ?? []);
    const lacksSecret = (live) => live.status?.resources && !objects.has(`Secret/${live.metadata.name}`);
    const isComplete = widgets.some((live) => !isInTransit(live) && lacksSecret(live))
      ? false
      : !widgets.some(isInTransit) || checkpoint.complete;
    const readiness = await running.probe('/readyz');
    return [
      ...unlessEqual('whether it is complete', checkpoint.complete, isComplete),
      ...unlessEqual(`/readyz (${readiness.text})`, readiness.status, isComplete ? 200 : 503),
    ];
  };

  for (const name of NAMES) await provision(name, random);
  const service = await runService(context, t, random, {
    args: ['state watch', ...selection],
    networks: [disturb(context, t.relay, sandbox)],
    leasesIn: [site],
    read,
    differences,
    status,
    verify: (_, fresh) => fresh.command(t.ns, ['state save', ...selection]),
    tidy: (cluster) => void (last = cluster),
  });
  return { ...service, moves: [edits, edits, lives] };
}
