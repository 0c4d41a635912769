/**
 * For a fleet and a hub: the objects named b go to some of the clusters, and the last cluster overrides a label of all.
 * `publish` is called after each change.
 */
export function createPlacement(names, publish) {
  const placement = {
    clusters: names,
    team: 'first',
    override: () => ({ clusters: names.slice(-1), merge: { metadata: { labels: { team: placement.team } } } }),
    objectsIn: ({ name }, objects) =>
      objects
        .filter(({ metadata }) => metadata.name !== 'b' || placement.clusters.includes(name))
        .map((object) => {
          const labels = { ...object.metadata.labels, team: placement.team };
          return name === names.at(-1) ? { ...object, metadata: { ...object.metadata, labels } } : object;
        }),
    moves: {
      place: async ({ pick, chance }) => {
        const always = pick(names);
        placement.clusters = names.filter((name) => name === always || chance(40));
        await publish();
        return placement.clusters;
      },
      override: async ({ below }) => {
        placement.team = `team-${below(100)}`;
        await publish();
        return placement.team;
      },
    },
  };
  return placement;
}
