"""The built-in itinerary methods by name. To add one, put its module in `methods/` and list its class here."""

from geoassets.itineraries.method import Planner
from geoassets.itineraries.methods.default import AnonymousDefaultPlanner, DefaultPlanner
from geoassets.itineraries.methods.markov import Markov, MarkovPath
from geoassets.itineraries.methods.perstour import PersTour
from geoassets.itineraries.methods.ranking import PoiRank, RankMarkov, RankMarkovPath
from geoassets.itineraries.methods.simple import Popularity, Random

PLANNERS: dict[str, type[Planner]] = {
    method.name: method
    for method in (
        Random,
        Popularity,
        Markov,
        MarkovPath,
        PoiRank,
        RankMarkov,
        RankMarkovPath,
        PersTour,
        AnonymousDefaultPlanner,
        DefaultPlanner,
    )
}
