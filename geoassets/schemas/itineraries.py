"""Schemas of itineraries, their models and their metrics."""

import dataframely as dy

from geoassets.schemas.table import Table


class PoiTransitions(Table):
    """The Markov chain of `markov_path`: the probabilities of each place's 200 most likely transitions.

    In a city of over 1,000 places it has only observed transitions.
    """

    from_poi_id = dy.String(description="The origin place.")
    to_poi_id = dy.String(description="The destination place.")
    probability = dy.Float64(min=0, max=1, description="The transition probability, smoothed over similar places.")
    trips = dy.Int32(description="The number of trajectories with this transition.")


class ItineraryModels(Table):
    """The default planner's weights."""

    method = dy.String(description="default, or default_anonymous for an anonymous user.")
    feature = dy.String(description="A feature of the place and the query.")
    weight = dy.Float32(description="Its weight in a place's score, on a trip of four stops.")
    weight_per_log_length = dy.Float32(description="How that weight grows with the log of the trip's length.")


class Itineraries(Table):
    """The default planner's routes for the city's most frequent queries."""

    rank = dy.Int32(description="The query's rank by its number of trips, from 1.")
    start_poi_id = dy.String(description="The first stop.")
    end_poi_id = dy.String(description="The last stop.")
    stops = dy.Int32(description="The number of stops, both ends included.")
    trips = dy.Int32(description="The number of trajectories with these endpoints and this length.")
    method = dy.String(description="The method that planned it.")
    poi_ids = dy.List(dy.String(), description="The stops in order.")
    distance_km = dy.Float64(description="The total travel distance.")
    duration_minutes = dy.Float64(description="The total travel and stay time.")
    is_optimal = dy.Bool(description="Whether the route is proven optimal for the method's objective.")


class DayPlans(Table):
    """Plans of one, two and three days for an anonymous user, from a central base, starting on a Wednesday in May."""

    days = dy.Int32(description="The length of the plan: 1, 2 or 3.")
    day = dy.Int32(description="The day number, from 1.")
    position = dy.Int32(description="The stop's position in that day, from 1.")
    kind = dy.String(description="place, base or lunch.")
    poi_id = dy.String(nullable=True, description="The place's id, if the stop is a place.")
    name = dy.String(description="Its name.")
    lat = dy.Float64(description="Its latitude.")
    lon = dy.Float64(description="Its longitude.")
    by = dy.String(nullable=True, description="How it is reached: walk or ride.")
    travel_km = dy.Float64(description="The travel distance to the stop.")
    travel_minutes = dy.Float64(description="The travel time to the stop.")
    arrives_at = dy.Time(description="When the stay begins.")
    stay_minutes = dy.Float64(description="The duration of the stay.")
    note = dy.String(nullable=True, description="Such as check hours, where the opening hours are assumed.")


class ItineraryPredictions(Table):
    """Each held-out trajectory, with the route that a method predicted from its endpoints and length."""

    method = dy.String(description="The method.")
    trajectory_id = dy.String(description="The held-out trajectory.")
    actual = dy.List(dy.String(), description="Its places in order.")
    predicted = dy.List(dy.String(), description="The predicted places in order.")
    f1 = dy.Float64(description="F1 of the two sets of stops.")
    pairs_f1 = dy.Float64(description="F1 of the ordered pairs of stops.")
    is_optimal = dy.Bool(nullable=True, description="Whether the solver proved optimality; null if imported.")


class ItineraryMetrics(Table):
    """Each itinerary method's scores on held-out trajectories."""

    method = dy.String(description="The method. perstour is given the true duration, so it is not compared.")
    queries = dy.Int32(description="The number of scored trajectories.")
    queries_in_city = dy.Int32(
        description="The number of trajectories of three or more stops; if above queries, a sample was scored."
    )
    f1 = dy.Float64(description="Mean F1 of the stops.")
    pairs_f1 = dy.Float64(description="Mean F1 of the ordered pairs.")
    f1_error = dy.Float64(nullable=True, description="The standard error of f1.")
    pairs_f1_error = dy.Float64(nullable=True, description="The standard error of pairs_f1.")
    compared_with = dy.String(
        nullable=True, description="The best other method by F1, excluding this project's two methods."
    )
    f1_lead = dy.Float64(nullable=True, description="The mean difference in F1 from compared_with.")
    f1_p_value = dy.Float64(nullable=True, description="The p-value of f1_lead, by a two-sided paired t-test.")
    pairs_f1_lead = dy.Float64(nullable=True, description="The mean difference in pairs-F1 from compared_with.")
    pairs_f1_p_value = dy.Float64(nullable=True, description="The p-value of pairs_f1_lead, by the same test.")
    too_small = dy.Bool(description="True if there are fewer than 30 queries, too few to compare methods.")
