-- Finding the most doubtful owner tags without looking at every one. 30_results.sql says which tags are doubted.
--
-- A pair's fair probability is either a held-out one or follows from its stored one, and both have an index that is in
-- order for each model. So the lowest few of each model are candidates, and only their images are looked at closely.

-- For each model that may accuse, its `depth` lowest held-out probabilities up to `highest`, and as many stored ones.
create or replace function tagrel._lowest_probabilities(tag_name text, highest real, depth integer)
returns table (image_id bigint, probability real) language sql stable as $$
    select lowest.* from tagrel._active_models m, lateral (
        (select h.image_id, h.probability from tagrel.held_out_scores h
         where h.model_id = m.model_id and h.probability <= highest order by h.probability limit depth)
        union all
        (select s.image_id, tagrel._with_odds_times(s.probability, m.written_odds) from tagrel.scores s
         -- The margin is for rounding.
         where s.entry_id = m.entry_id
           and s.probability <= (tagrel._with_odds_times(highest, 1 / m.written_odds) * 1.001 + 1e-37)::real
         order by s.probability limit depth)) lowest
    where m.visual and m.quality is not null and (tag_name is null or m.name = tag_name)
      and lowest.probability <= highest
$$;

-- Images that include those of the `needed` most doubtful pairs, of one tag or of all. Null stands for every image. That
-- is the answer when doubts are so scarce among the low probabilities that it costs less to look at every owner tag.
create or replace function tagrel._most_doubted_images(tag_name text, key_prefix text, needed integer) returns bigint[]
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set jit = off
set plan_cache_mode = force_generic_plan
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off as $$
declare
    most_candidates constant integer := 20000;
    suspect_below constant real := (select suspect_below from tagrel._settings);
    wanted bigint := 3::bigint * needed;
    highest real;
    candidates bigint[];
begin
    while wanted between 1 and most_candidates loop
        -- Enough candidates lie under the lowest probabilities of so many models, which spares reading on in the rest.
        highest := coalesce((
            select probability from tagrel._lowest_probabilities(tag_name, suspect_below, 1)
            order by 1 offset wanted - 1 limit 1), suspect_below);
        select array_agg(image_id), max(probability) into candidates, highest from (
            select * from tagrel._lowest_probabilities(tag_name, highest, wanted::integer)
            order by probability limit wanted) lowest;
        -- A pair that is no candidate has a probability of `highest` or more.
        if coalesce(cardinality(candidates), 0) < wanted or exists (
            select from (select distinct unnest(candidates)) c (id), lateral (
                select tag, image_key, probability from tagrel._doubted_pairs where image_id = c.id offset 0) d
            where d.probability < highest and starts_with(d.image_key, key_prefix)
              and (tag_name is null or d.tag = (select tagrel.spelling(tag_name)))
            offset needed - 1
        ) then
            return coalesce(candidates, '{}');
        end if;
        wanted := wanted * 4;
    end loop;
    return null;
end $$;
