-- The test behind an audit. It reads no table.
--
-- Pairs are drawn at random, without replacement, from a list. The claim to refute is that at least `too_many` of the
-- list are wrong. Before each draw, that claim puts the chance of a wrong pair at m or more, and the test bets on m / 2:
-- a wrong pair halves the evidence, and a right one multiplies it by (1 - m / 2) / (1 - m). If the claim is true, the
-- evidence is a supermartingale that starts at 1. By Ville's inequality it then reaches 20 with a chance of 5% at most,
-- however long one looks. See "Estimating means of bounded random variables by betting", Waudby-Smith and Ramdas, 2024.

-- `refuted_at` is the answer at which the evidence reached 20, or null. `evidence` is its last value.
create or replace function tagrel._weigh_answers(
    answers boolean[], pairs integer, too_many integer, out refuted_at integer, out evidence double precision
) language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    is_right boolean;
    undrawn integer := pairs;
    wrong_left integer := too_many;
begin
    evidence := 1;
    foreach is_right in array answers loop
        if not is_right then
            evidence := greatest(evidence / 2, 1e-300);  -- or it would underflow
            wrong_left := greatest(wrong_left - 1, 0);
        elsif wrong_left < undrawn then
            evidence := evidence * (undrawn - wrong_left / 2::float8) / (undrawn - wrong_left);
        else
            evidence := 'infinity';  -- the claim left no room for this right pair
        end if;
        undrawn := undrawn - 1;
        if evidence >= 20 then
            refuted_at := pairs - undrawn;
            return;
        end if;
    end loop;
end $$;

-- The highest precision of the whole list that the answers prove. The more a claim says is wrong, the faster the
-- evidence against it grows, so a bisection finds the first that is refuted.
create or replace function tagrel._proven_precision(answers boolean[], pairs integer) returns real
language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    possible integer := 0;
    ruled_out integer := pairs + 1;
    middle integer;
begin
    while ruled_out > possible + 1 loop
        middle := (possible + ruled_out) / 2;
        if (tagrel._weigh_answers(answers, pairs, middle)).refuted_at is not null then
            ruled_out := middle;
        else
            possible := middle;
        end if;
    end loop;
    return 1 - possible / pairs::float8;
end $$;
